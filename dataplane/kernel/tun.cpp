#include "dataplane/kernel/tun.hpp"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include "lib/base/format.hpp"

namespace isthmus::kernel {

Result<Tun> Tun::create(const std::string& name) {
    Descriptor descriptor{open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC)};
    if (!descriptor) {
        return fail("cannot open /dev/net/tun: {}; load the module tun, and let this process use the device",
                    system_cause());
    }
    ifreq request{};
    name.copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_flags = static_cast<short>(IFF_TUN | IFF_NO_PI | IFF_TUN_EXCL);
    if (ioctl(descriptor.get(), TUNSETIFF, &request) != 0) {
        if (errno == EBUSY || errno == EEXIST) {
            return fail("the machine already has a network interface of that name; choose another");
        }
        return fail("cannot create the device: {}", errno == EPERM ? "it needs CAP_NET_ADMIN" : system_cause());
    }
    const unsigned index = if_nametoindex(request.ifr_name);
    if (index == 0) {
        return fail("cannot find the new device: {}", system_cause());
    }
    return Tun{std::move(descriptor), index};
}

void Tun::set_carrier(bool is_on) const {
    int carrier = is_on ? 1 : 0;
    ioctl(descriptor(), TUNSETCARRIER, &carrier);
}

Result<Bytes> Tun::read(std::span<std::uint8_t> space) const {
    const ssize_t size = ::read(descriptor(), space.data(), space.size());
    if (size < 0 && errno != EAGAIN && errno != EINTR) {
        return fail("{}", errno == EBADFD ? "the device has been deleted" : system_cause());
    }
    return space.first(std::max<ssize_t>(size, 0));
}

bool Tun::write(Bytes packet) const {
    return ::write(descriptor(), packet.data(), packet.size()) >= 0;
}

}  // namespace isthmus::kernel
