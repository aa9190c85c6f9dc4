-- Runs inside Pktgen-DPDK, which has a capture loaded: an RFC 2544 throughput search, or a latency measurement.
-- It reads plan.lua from the current folder, and appends a line of JSON to the file `events` for all that happens.
--
-- Pktgen's port statistics are a second old. So a trial sends a known number of frames, and what arrives is read from
-- the receiving lcore's own count.

local plan = dofile("plan.lua")
local sending, receiving = tostring(plan.sending_port), tostring(plan.receiving_port)

local TICK = 0.01               -- of the clock, in seconds
local MOST_FRAMES = 0xffffffff  -- Pktgen's count has 32 bits
local LEAST_RATE = 1000         -- frames a second; a search that gets below it has found nothing

local function report(event, fields)
    local line = string.format('{"event":"%s"', event)
    for name, value in pairs(fields) do
        if type(value) == "string" then
            value = '"' .. value:gsub('[%c"\\\128-\255]', " ") .. '"'
        end
        line = line .. string.format(',"%s":%s', name, value)
    end
    local file = assert(io.open("events", "a"))
    file:write(line, "}\n")
    file:close()
end

local function zero_rate(cause)
    error({zero = cause})
end

-- Lua's own clocks count whole seconds, or CPU time.
local function now()
    local file = assert(io.open("/proc/uptime"))
    local seconds = file:read("n")
    file:close()
    return seconds
end

local function next_tick()
    local start = now()
    while now() == start do
        pktgen.delay(1)
    end
    return now()
end

local function is_sending()
    return pktgen.isSending(sending)[plan.sending_port] == "y"
end

local function arrived()
    return pktgen.pktStats(receiving)[plan.receiving_port].ip_pkts
end

-- Waits until nothing more arrives.
local function drain()
    local deadline, count = now() + 2, nil
    repeat
        local before = count
        count = arrived()
        pktgen.delay(30)
    until count == before or now() > deadline
    return arrived()
end

-- Port 0 sets the pace for both. Turning replay on again makes Pktgen read that link's state, and restart its timer.
local function set_share_of_link(percent)
    pktgen.set("all", "rate", percent)
    pktgen.pcap("all", "on")
end

-- In frames a second.
local function line_rate()
    local deadline = now() + plan.patience
    repeat
        set_share_of_link(1)
        pktgen.delay(100)
        local megabits = pktgen.linkState("0")[0]:match("UP%-(%d+)")
        if megabits then
            return tonumber(megabits) * 1e6 / (8 * plan.wire_bytes)
        end
    until now() > deadline
    zero_rate("the generator's link is down")
end

-- Offers `rate` frames a second. A link that holds the sender back, as vhost-user does, loses nothing however slow the
-- forwarder is, so a trial also fails if its frames did not all leave in time.
local function trial(line, rate, seconds)
    local frames = math.max(1, math.min(math.floor(rate * seconds), MOST_FRAMES))
    seconds = frames / rate
    local allowed = seconds + math.max(TICK, seconds * plan.lateness_percent / 100)
    local before = arrived()
    pktgen.set(sending, "count", frames)
    set_share_of_link(100 * rate / line)

    local start = next_tick()
    pktgen.start(sending)
    while is_sending() and now() - start <= allowed + TICK / 2 do
        pktgen.delay(now() - start < seconds - 3 * TICK and 10 or 1)
    end
    local late, elapsed = is_sending(), math.max(seconds, now() - start)
    pktgen.stop(sending)

    local received = math.min(drain() - before, frames)
    local result = {offered_mpps = rate / 1e6, received_mpps = received / elapsed / 1e6, frames = frames,
                    received = received, verdict = "late"}
    if not late then
        result.loss_percent = 100 * (frames - received) / frames
        result.verdict = result.loss_percent <= plan.loss_percent and "pass" or "loss"
    end
    return result
end

-- Links come up, and the forwarder notices them, some time after Pktgen has started.
local function warm_up(line)
    local deadline = now() + plan.patience
    repeat
        local result = trial(line, math.min(line, 50000), 0.1)
        if result.received > result.frames / 2 then
            return
        end
    until now() > deadline
    zero_rate("the frames that Pktgen sent did not come back")
end

local tasks = {}

-- Starts at the line rate, and narrows the gap between the best rate that passed and the lowest that failed.
function tasks.search(line)
    local passed, failed, rate = 0, line, line
    local best, limit = nil, "line"
    repeat
        local result = trial(line, rate, plan.seconds)
        report("trial", result)
        if result.received == 0 then
            zero_rate("the frames stopped coming back")
        elseif result.verdict == "pass" then
            passed, best = rate, result
        else
            failed, limit = rate, result.verdict
        end
        -- The line may be a hundred times faster than the forwarder, so what got through is a better guess than half.
        local guess = passed > 0 and 1.25 * passed or math.max(0.95 * result.received_mpps * 1e6, rate / 1000)
        rate = math.min(guess, passed > 0 and (passed + failed) / 2 or 0.85 * failed)
        if rate < LEAST_RATE and not best then
            zero_rate(string.format("no rate of %d frames a second or more passed", LEAST_RATE))
        end
    until failed - passed <= failed * plan.resolution_percent / 100
    return {mpps = best.received_mpps, loss_percent = best.loss_percent, limit = limit, line_mpps = line / 1e6,
            version = pktgen.info.Pktgen_Version}
end

-- Pktgen puts a stamped probe among the frames every 10 ms, and writes each one's nanoseconds to the file `latencies`.
function tasks.latency(line)
    pktgen.set_mac(sending, "src", plan.source_mac)
    pktgen.set_mac(sending, "dst", plan.destination_mac)
    pktgen.set_ipaddr(sending, "src", plan.source .. "/24")
    pktgen.set_ipaddr(sending, "dst", plan.destination)
    pktgen.set("all", "burst", 1)
    pktgen.latency("all", "on")
    pktgen.latsampler_params(receiving, "simple", 50000, 1000000, plan.latencies)
    pktgen.latsampler(receiving, "on")
    local result = trial(line, plan.rate, plan.seconds)
    pktgen.latsampler(receiving, "off")
    return result
end

local succeeded, outcome = pcall(function()
    pktgen.screen("off")
    report("started", {})
    local line = line_rate()
    warm_up(line)
    return tasks[plan.task](line)
end)
if succeeded then
    report("result", outcome)
elseif type(outcome) == "table" then
    report("zero", {cause = outcome.zero})
else
    report("error", {cause = tostring(outcome)})
end
