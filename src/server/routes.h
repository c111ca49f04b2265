#pragma once

// Every path that the server answers, and what answers it.

#include <cstdint>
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
    std::int64_t created;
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

    const char* method() const {
        return std::holds_alternative<Report>(action) || std::holds_alternative<Health>(action) ||
                       std::holds_alternative<Probe>(action)
                   ? "GET"
                   : "POST";
    }

    bool takes(std::string_view given) const {
        return given == method() || (given == "GET" && std::holds_alternative<Control>(action));
    }
};

/// Throws an ApiError of 404 if there is none.
const Route& find_route(std::string_view path);

/// As /health, but well while the model loads, and while the server stops.
inline constexpr std::string_view kLivenessPath = "/livez";

/// The page holds no data. It asks for the key itself, and waits for the model.
inline constexpr std::string_view kPagePath = "/";

/// What the guards must know of a route.
struct RouteTraits {
    Access access = Access::tenant;
    bool get_acts = false;  // a GET of it changes something
};

/// A path that is no route has the defaults.
RouteTraits traits_of(std::string_view path);

/// In the shape of the API that `path` belongs to.
HttpResponse error_response_for(std::string_view path, const ApiError& error);

HttpResponse report_health(const ServedModel& model);

}  // namespace halfbyte
