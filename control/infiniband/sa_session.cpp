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
      timer_(loop, [this] { advance(); }) {
    update_port();
}

void SaSession::ask(const Mad& request, Priority priority, Answer answer) {
    const Result<> active = sa::check_active(port_info_);
    const auto ticket = active ? transactions_.submit(request, priority) : std::nullopt;
    if (!ticket) {
        loop_.post([answer = std::move(answer), active] {
            answer(no_answer(active ? "too many requests wait for the subnet administrator" : active.error().message));
        });
        return;
    }
    ++counters_.requests;
    answers_.emplace(*ticket, std::move(answer));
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
        answers_.extract(std::get<sa::Transactions::Done>(action).ticket)
            .mapped()(no_answer("the port changed before the subnet administrator answered"));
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
        [&](const sa::Transactions::Done& done) {
            counters_.unanswered += done.answer ? 0 : 1;
            answers_.extract(done.ticket)
                .mapped()(done.answer ? Result<Mad>{*done.answer} : no_answer(silence_of(port_info_)));
        },
    };
    for (const sa::Transactions::Action& action : actions) {
        std::visit(carry_out, action);
    }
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
