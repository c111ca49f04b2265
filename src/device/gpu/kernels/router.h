#pragma once

// Include a vendor's `place_of_block` first.

#include "device/gpu/arguments/products.h"
#include "device/gpu/kernels/route.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// A product whose outputs are the experts' logits, with the choice among them.
template <auto kMultiply>
struct Router {
    using Product = SharedOf<decltype(kMultiply)>;

    struct Shared {
        static constexpr int kBlockThreads = threads_of<Product>();
        static constexpr bool kStartsEarly = starts_early<Product>();
        static constexpr Tile kBlockTile = [] {
            Tile tile = tile_of<Product>();
            tile.routes = true;
            return tile;
        }();

        union {
            Product product;
            RouteShared<kBlockThreads / kLanes> route;
        };
    };

    static HALFBYTE_DEVICE void run(const MultiplyAndRoute& args, Shared& shared) {
        constexpr Tile kOwn = Shared::kBlockTile;
        kMultiply(args.product, shared.product);

        const int rows = place_of_block(args.product, kOwn).y;
        if (is_last_to_arrive(args.arrivals + rows, isa::blocks_in_x(), shared.route.waves)) {
            route_rows(args.route, rows * kOwn.rows, kOwn.rows,
                       divide_up(args.product.rows, +kOwn.rows), shared.route);
        }
    }
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
