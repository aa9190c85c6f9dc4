#include "control/infiniband/sa_session.hpp"

#include "control/log.hpp"
#include "lib/base/overloaded.hpp"
#include "lib/sa/diagnosis.hpp"

namespace isthmus {
namespace {

tl::unexpected<Error> no_answer(std::string cause) {
    return tl::unexpected(Error{std::move(cause), true});
}

std::string silence_of(const PortInfo& port) {
    return fmt::format("the subnet administrator at LID {} does not answer", port.manager.value);
}

}  // namespace

SaSession::SaSession(EventLoop& loop, std::string port_name, FabricPort& port, GidIndex entry,
                     std::function<void()> on_return)
    : loop_(loop),
      port_name_(std::move(port_name)),
      port_(port),
      entry_(entry),
      on_return_(std::move(on_return)),
      transactions_(random_seed()),
      latency_({0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10}),
      timer_(loop, [this] { advance(); }) {
    update_port();
}

void SaSession::ask(const Mad& request, Priority priority, Answer answer) {
    const Result<> active = sa::check_active(port_info_);
    const auto ticket = active ? transactions_.submit(request, priority) : std::nullopt;
    if (!ticket) {
        ++counters_.unsent;
        loop_.post([answer = std::move(answer), active] {
            answer(no_answer(active ? "too many requests wait for the subnet administrator" : active.error().message));
        });
        return;
    }
    ++counters_.requests;
    waiters_.emplace(*ticket, Waiter{std::move(answer), EventLoop::now()});
    timer_.fire_in({});
}

std::optional<Drop> SaSession::on_mad(Lid source, const Mad& mad) {
    if (source != port_info_.manager) {
        return Drop::mad_unsolicited;
    }
    const bool was_silent = transactions_.is_silent();
    const auto actions = transactions_.receive(mad);
    if (!actions) {
        return actions.error();
    }
    if (was_silent) {
        log::info("port {}: the subnet administrator answers again", port_name_);
        on_return_();
    }
    apply(*actions);
    advance();
    return std::nullopt;
}

void SaSession::abort() {
    for (const sa::Transactions::Action& action : transactions_.abort()) {
        waiters_.extract(std::get<sa::Transactions::Done>(action).ticket)
            .mapped()
            .answer(no_answer("the port changed before the subnet administrator answered"));
    }
}

void SaSession::advance() {
    const bool was_silent = transactions_.is_silent();
    const sa::Transactions::Actions actions = transactions_.advance(EventLoop::now());
    if (transactions_.is_silent() && !was_silent) {
        log::warning("port {}: {}; known paths and groups stay in use. Check that a subnet manager is running",
                     port_name_, silence_of(port_info_));
    }
    timer_.fire_at(transactions_.next_deadline());  // first, as an answer's handler may ask again and set it sooner
    apply(actions);
}

void SaSession::apply(const sa::Transactions::Actions& actions) {
    const Overloaded carry_out{
        [&](const sa::Transactions::Send& request) { send(request.mad); },
        [&](const sa::Transactions::Done& done) { finish(done); },
    };
    for (const sa::Transactions::Action& action : actions) {
        std::visit(carry_out, action);
    }
}

void SaSession::finish(const sa::Transactions::Done& done) {
    const Waiter waiter = std::move(waiters_.extract(done.ticket).mapped());
    if (!done.answer) {
        ++counters_.unanswered;
        waiter.answer(no_answer(silence_of(port_info_)));
        return;
    }
    counters_.refused += sa::status_of(*done.answer) == sa::Status::good ? 0 : 1;
    latency_.Observe(std::chrono::duration<double>{EventLoop::now() - waiter.asked}.count());
    waiter.answer(*done.answer);
}

void SaSession::send(const Mad& mad) {
    ++counters_.sent;
    const AddressVector manager{
        .entry = entry_, .gid = port_info_.gid, .lid = port_info_.manager, .service_level = port_info_.manager_level};
    if (const Result<> sent = port_.send_mad(manager, mad, default_pkey); !sent) {
        log::debug("port {}: {}", port_name_, sent.error().message);  // as good as lost, and repeated like that
    }
}

}  // namespace isthmus
