// The rows of each `show` topic. Their field names are promises.
#pragma once

#include <nlohmann/json.hpp>

#include <functional>

namespace isthmus {

class Cursor;
class Gateway;
struct Interface;

using Row = nlohmann::ordered_json;
using RowSink = std::function<void(const Row&)>;

Row subscriptions_of(const Interface& interface);

// Those that take a cursor can be long, and list one slice in each call.
void list_ports(const Gateway& gateway, const RowSink& emit);
void list_interfaces(const Gateway& gateway, const RowSink& emit, Cursor& cursor);
void list_gids(const Gateway& gateway, const RowSink& emit);
void list_routes(const Gateway& gateway, const RowSink& emit, Cursor& cursor);
void list_neighbors(const Gateway& gateway, const RowSink& emit, Cursor& cursor);
void list_groups(const Gateway& gateway, const RowSink& emit, Cursor& cursor);
void list_connections(const Gateway& gateway, const RowSink& emit, Cursor& cursor);
void list_drops(const Gateway& gateway, const RowSink& emit);
void list_pools(const Gateway& gateway, const RowSink& emit);
void list_workers(const Gateway& gateway, const RowSink& emit);

}  // namespace isthmus
