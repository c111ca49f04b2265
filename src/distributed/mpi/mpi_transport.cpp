#include <mpi.h>

#include <limits>
#include <stdexcept>
#include <string>

#include "distributed/transport.h"

namespace halfbyte {
namespace {

void check(int result) {
    if (result != MPI_SUCCESS) {
        char text[MPI_MAX_ERROR_STRING] = {};
        int length = 0;
        MPI_Error_string(result, text, &length);
        throw std::runtime_error(std::string("MPI failed: ") + text);
    }
}

int count_of(std::size_t bytes) {
    if (bytes > std::numeric_limits<int>::max()) {
        throw std::runtime_error("a message is too long for MPI; lower --chunked-prefill-size");
    }
    return static_cast<int>(bytes);
}

/// A request is a pointer in Open MPI and a number in MPICH.
union Handle {
    Transport::Transfer transfer{};
    MPI_Request request;
};
static_assert(sizeof(Handle) == sizeof(Transport::Transfer));

class MpiTransport final : public Transport {
public:
    MpiTransport() {
        int level = 0;
        check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level));
        if (level < MPI_THREAD_MULTIPLE) {
            throw std::runtime_error("this MPI was built without MPI_THREAD_MULTIPLE");
        }
        check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
        check(MPI_Comm_rank(MPI_COMM_WORLD, &rank_));
        check(MPI_Comm_size(MPI_COMM_WORLD, &size_));
    }

    int rank() const override { return rank_; }
    int size() const override { return size_; }

    Transfer start_send(int to, Channel channel, std::span<const std::byte> bytes) override {
        Handle handle;
        check(MPI_Isend(bytes.data(), count_of(bytes.size()), MPI_BYTE, to,
                        static_cast<int>(channel), MPI_COMM_WORLD, &handle.request));
        return handle.transfer;
    }

    Transfer start_receive(int from, Channel channel, std::span<std::byte> bytes) override {
        Handle handle;
        check(MPI_Irecv(bytes.data(), count_of(bytes.size()), MPI_BYTE, from,
                        static_cast<int>(channel), MPI_COMM_WORLD, &handle.request));
        return handle.transfer;
    }

    bool has_finished(Transfer transfer) override {
        Handle handle = {transfer};
        int finished = 0;
        check(MPI_Test(&handle.request, &finished, MPI_STATUS_IGNORE));
        return finished != 0;
    }

    std::optional<std::size_t> peek(int from, Channel channel) override {
        int arrived = 0;
        int bytes = 0;
        MPI_Status status;
        check(MPI_Iprobe(from, static_cast<int>(channel), MPI_COMM_WORLD, &arrived, &status));
        if (arrived == 0) {
            return std::nullopt;
        }
        check(MPI_Get_count(&status, MPI_BYTE, &bytes));
        return bytes;
    }

    void close() override { MPI_Finalize(); }

private:
    int rank_ = 0;
    int size_ = 0;
};

}  // namespace
}  // namespace halfbyte

halfbyte::Transport* halfbyte_open_transport() {
    return new halfbyte::MpiTransport();
}
