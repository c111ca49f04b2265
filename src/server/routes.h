#pragma once

// Every path that the server answers, and what answers it.

#include <string>
#include <string_view>
#include <variant>

#include "server/api_key.h"
#include "server/fields/field.h"
#include "server/metrics.h"
#include "server/reply.h"
#include "server/request_limits.h"

namespace halfbyte {

/// What the GET routes report on.
struct ServerStatus {
    const ServedModel& model;
    Metrics& metrics;
    const MemoryBudget& budget;
};

struct Route {
    using Report = HttpResponse (*)(const ServerStatus&, std::string_view rest_of_path);
    using Health = HttpResponse (*)(const ServedModel&);  // instant, so never kept waiting
    using Probe = Call (*)(const ServedModel&);
    using Control = std::string (*)(const ServedModel&);  // by GET or POST, whatever the body
    using Convert = std::string (*)(const Field& body, const ServedModel&, const Limits&);
    using Generate = Call (*)(const Field& body, const ServedModel&, const Limits&);

    std::string_view path;  // one that ends in a slash takes whatever follows
    std::variant<Report, Health, Probe, Control, Convert, Generate> action;
    Access access = Access::tenant;

    template <class... Kinds>
    bool is() const {
        return (std::holds_alternative<Kinds>(action) || ...);
    }

    const char* method() const { return is<Report, Health, Probe>() ? "GET" : "POST"; }
    bool takes(std::string_view given) const {
        return given == method() || (given == "GET" && is<Control>());
    }

    /// Whether a GET of it changes something.
    bool get_acts() const { return is<Control, Probe>(); }
};

/// Null if there is none.
const Route* look_up_route(std::string_view path);

/// Throws an ApiError of 404 if there is none.
const Route& find_route(std::string_view path);

/// As /health, but well while the model loads, and while the server stops.
inline constexpr std::string_view kLivenessPath = "/livez";

/// The page holds no data. It asks for the key itself, and waits for the model.
inline constexpr std::string_view kPagePath = "/";

/// In the shape of the API that `path` belongs to.
HttpResponse error_response_for(std::string_view path, const ApiError& error);

HttpResponse report_health(const ServedModel& model);

// The routes that use the tokenizer and the template, but not the model. Each returns JSON.

std::string answer_tokenize(const Field& body, const ServedModel& model, const Limits& limits);
std::string answer_detokenize(const Field& body, const ServedModel& model, const Limits& limits);
std::string answer_apply_template(const Field& body, const ServedModel& model,
                                  const Limits& limits);
std::string answer_tokenizer_info(const ServedModel& model);

}  // namespace halfbyte
