#include <shmq/deferred_sync.hpp>

#include "api/state.hpp"
#include "peers/deferral.hpp"

namespace shmq {

struct DeferredSync::State {
  explicit State(std::shared_ptr<detail::StoreState> of) noexcept : store(std::move(of)) {}

  std::shared_ptr<detail::StoreState> store;
  peers::Deferral deferral{store->peer};
};

DeferredSync::DeferredSync(const Store& store) : state_(std::make_unique<State>(store.state_)) {}
DeferredSync::DeferredSync(DeferredSync&& other) noexcept = default;
DeferredSync& DeferredSync::operator=(DeferredSync&& other) noexcept = default;
DeferredSync::~DeferredSync() = default;

std::uint64_t DeferredSync::pending() const noexcept { return state_->deferral.writes(); }

void DeferredSync::sync() { state_->deferral.sync(); }

DeferredSync::Scope::Scope(DeferredSync& deferred) noexcept
    : outer_(peers::Deferral::install(&deferred.state_->deferral)) {}

DeferredSync::Scope::~Scope() { peers::Deferral::install(static_cast<peers::Deferral*>(outer_)); }

}  // namespace shmq
