-- Stands in for Pktgen's Lua library and for the clock, then runs the script named by the first argument.
-- The second is a Lua table that describes the path:
--   capacity    frames a second that get through
--   holds_back  true if the excess waits, as on vhost-user; otherwise it is lost
--   megabits    the link's speed, or false if it is down
--   dies_at     the second from which nothing gets through

local path = load("return " .. arg[2])()
local wire_bits = 8 * dofile("plan.lua").wire_bytes
local clock, percent, count, left, arrived = 0, 100, 0, 0, 0
local sampler

local open = io.open
function io.open(name, mode)
    if name == "/proc/uptime" then
        return {read = function() return math.floor(clock * 100) / 100 end, close = function() end}
    end
    return open(name, mode)
end

local function ignore() end
pktgen = {screen = ignore, pcap = ignore, set_mac = ignore, set_ipaddr = ignore, latency = ignore}
pktgen.info = {Pktgen_Version = "simulated"}

function pktgen.set(_, what, value)
    if what == "rate" then
        percent = math.min(value, 100)
    elseif what == "count" then
        count = value % 2 ^ 32
    end
end

function pktgen.delay(milliseconds)
    local seconds = milliseconds / 1000
    local rate = (path.megabits or 0) * 1e6 / wire_bits * percent / 100
    if path.holds_back then
        rate = math.min(rate, path.capacity)
    end
    local sent = math.min(left, rate * seconds)
    if sent > 0 and clock < (path.dies_at or math.huge) then
        arrived = arrived + sent * math.min(1, path.capacity / rate)
    end
    left, clock = left - sent, clock + seconds
end

function pktgen.start() left = count end
function pktgen.stop() left = 0 end
function pktgen.isSending(port) return {[tonumber(port)] = left > 0 and "y" or "n"} end
function pktgen.pktStats(port)
    return {[tonumber(port)] = {ip_pkts = port == "1" and math.floor(arrived + 0.5) or 0}}
end

function pktgen.linkState(port)
    return {[tonumber(port)] = path.megabits and ("<UP-%d-FD>"):format(path.megabits) or "<--Down-->"}
end

function pktgen.latsampler_params(_, _, _, _, file) sampler = file end

-- Writes 1 to 200 microseconds.
function pktgen.latsampler(_, state)
    if state == "off" then
        local file = open(sampler, "w")
        file:write("Latency\n")
        for microseconds = 200, 1, -1 do
            file:write(microseconds * 1000, "\n")
        end
        file:close()
    end
end

dofile(arg[1])
