#pragma once

#include <concepts>
#include <utility>

namespace halfbyte {

template <class Signature>
class FunctionRef;

/// A callable passed down a call without being copied or allocated. It must not outlive the call.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
public:
    template <std::invocable<Args...> Callable>
    FunctionRef(const Callable& callable)
        : callable_(&callable), call_([](const void* target, Args... args) -> Result {
              return (*static_cast<const Callable*>(target))(std::forward<Args>(args)...);
          }) {}

    Result operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

private:
    const void* callable_;
    Result (*call_)(const void*, Args...);
};

}  // namespace halfbyte
