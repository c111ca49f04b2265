#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "support/temp_folder.h"

namespace halfbyte {

inline const std::string kGlm = "tests/fixtures/models/glm-bf16";

struct Ending {
    int status = 0;  // 128 + n if signal n ended it
    std::string out;
    std::string err;
};

/// The real `halfbyte`, in a process of its own and with the hub switched off. A `launcher`
/// is a command that starts it, with its full path.
class Program {
public:
    explicit Program(std::vector<std::string> arguments, const std::string& input = "",
                     const std::vector<std::string>& launcher = {});
    Program(const Program&) = delete;
    Program& operator=(const Program&) = delete;
    ~Program();

    /// What it has printed so far.
    std::string out() const;
    std::string err() const;

    pid_t id() const { return process_; }
    void signal(int number) const;
    Ending wait();

private:
    TempFolder folder_;
    pid_t process_ = 0;
};

/// Waits until `halfbyte serve` is ready.
int port_of(const Program& server);

inline Ending run(std::vector<std::string> arguments, const std::string& input = "") {
    return Program(std::move(arguments), input).wait();
}

}  // namespace halfbyte
