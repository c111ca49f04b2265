#include "server/api_error.h"

#include "base/log.h"
#include "engine/replicas.h"

namespace halfbyte {

ApiError current_api_error() {
    try {
        throw;
    } catch (const ApiError& error) {
        return error;
    } catch (const QueueFull& error) {
        return {429, error.what(), "", "queue_full"};
    } catch (const Error& error) {
        return {400, error.what()};
    } catch (const std::exception& error) {
        log_error("A request failed inside the server: {}", error.what());
        return {500, "The server failed to handle the request; its log has the cause."};
    }
}

}  // namespace halfbyte
