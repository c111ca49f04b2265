#pragma once

#include <algorithm>
#include <list>
#include <map>
#include <optional>
#include <string>

namespace halfbyte {

class HttpConnection;

/// Knows, without a search through them, which connection should make way for another.
class ConnectionIndex {
    using List = std::list<HttpConnection*>;

public:
    /// A connection's places in the index.
    struct Entry {
        HttpConnection* connection;
        std::string tenant;
        std::optional<List::iterator> among_tenants;
        std::optional<List::iterator> among_resting;
    };

    /// Counts it as the tenant's newest.
    void assign(Entry& entry, const std::string& tenant) {
        remove(entry);
        List& list = tenants_[tenant];
        entry.tenant = tenant;
        entry.among_tenants = list.insert(list.end(), entry.connection);
    }

    void set_resting(Entry& entry, bool resting) {
        leave(resting_, entry.among_resting);
        if (resting) {
            entry.among_resting = resting_.insert(resting_.end(), entry.connection);
        }
    }

    void remove(Entry& entry) {
        leave(resting_, entry.among_resting);
        leave(tenants_[entry.tenant], entry.among_tenants);
    }

    /// Null if none rests.
    HttpConnection* longest_resting() const {
        return resting_.empty() ? nullptr : resting_.front();
    }

    /// The newest of the tenant who has most, since it has least to lose. Null unless that tenant
    /// has more than this one.
    HttpConnection* newest_above_share_of(const std::string& tenant) const {
        const List& most = std::ranges::max_element(tenants_, {}, [](const auto& each) {
                               return each.second.size();
                           })->second;
        return most.size() > tenants_.at(tenant).size() ? most.back() : nullptr;
    }

private:
    static void leave(List& list, std::optional<List::iterator>& place) {
        if (place) {
            list.erase(*place);
            place.reset();
        }
    }

    List resting_;
    std::map<std::string, List> tenants_;
};

}  // namespace halfbyte
