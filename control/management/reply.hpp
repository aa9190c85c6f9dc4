#pragma once

#include <functional>
#include <memory>
#include <string>

#include "dataplane/descriptor.hpp"

namespace isthmus {

/// Appends the next piece of a long answer, with little work, and says whether more follow. Anything may change
/// between two calls.
using Slices = std::function<bool(std::string& text)>;

/// The way back to a client. It is used once, at once or later, and does nothing if the client has gone.
class Reply {
public:
    class Recipient {
    public:
        virtual void take_answer(Slices slices) = 0;
        virtual Descriptor give_connection() = 0;

    protected:
        ~Recipient() = default;
    };

    explicit Reply(std::weak_ptr<Recipient> client) : client_(std::move(client)) {}

    void operator()(std::string answer) const {
        in_slices([answer = std::move(answer)](std::string& text) {
            text += answer;
            return false;
        });
    }

    /// Each is asked for in a turn of the loop of its own, once the client has taken the last.
    void in_slices(Slices slices) const {
        if (const auto client = client_.lock()) {
            client->take_answer(std::move(slices));
        }
    }

    /// Instead of an answer: the server lets the client go, and its connection is the caller's.
    Descriptor take_connection() const {
        const auto client = client_.lock();
        return client ? client->give_connection() : Descriptor{};
    }

private:
    std::weak_ptr<Recipient> client_;
};

}  // namespace isthmus
