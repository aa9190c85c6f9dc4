#include "control/link/group_reporter.hpp"

namespace isthmus {

GroupReporter::GroupReporter(EventLoop& loop, Link& link, SourceFor source_for)
    : link_(link),
      source_for_(std::move(source_for)),
      listener_(random_seed()),
      timer_(loop, [this] { send_reports(); }) {}

void GroupReporter::close() {
    listener_.leave_all(EventLoop::now());
    send_reports();
}

void GroupReporter::send_reports() {
    for (const GroupReport& report : listener_.expire(EventLoop::now())) {
        if (link_.is_up()) {
            const Buffer packet = build_group_report(report, source_for_(report.group));
            link_.send_to_whole_group(destination_of(report), ether_type_of(report.group.family()), packet);
        }
    }
    timer_.fire_at(listener_.next_deadline());
}

}  // namespace isthmus
