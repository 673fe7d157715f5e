// From a key's name to its log. Handles to one log share one StreamState.
#pragma once

#include <memory>
#include <string_view>

#include "api/state.hpp"
#include "catalog/open.hpp"

namespace shmq::detail {

/// Whatever its kind, and even if it is an empty list. Null if there is none.
std::shared_ptr<StreamState> open_any_log(const std::shared_ptr<StoreState>& store,
                                          std::string_view name);

/// Null if the name has no log of this kind. Throws Errc::wrong_type if it is another kind of key.
std::shared_ptr<StreamState> find_log(const std::shared_ptr<StoreState>& store, FileKind kind,
                                      std::string_view name);

/// The same, but created if absent.
std::shared_ptr<StreamState> ensure_log(const std::shared_ptr<StoreState>& store, FileKind kind,
                                        std::string_view name, const StreamOptions& options);

}  // namespace shmq::detail
