#include <map>

#include "handles.hpp"

namespace shmq::python {
namespace {

class PySelector : public Exclusive<Selector> {
 public:
  PySelector() : Exclusive(Selector()) {}

  std::size_t add(nb::handle member) {
    std::optional<std::size_t> number;
    try_add<PyReader>(member, number);
    try_add<PyConsumer>(member, number);
    try_add<PySubscriber>(member, number);
    try_add<PyRequester>(member, number);
    try_add<PyList>(member, number);
    if (!number) fail_type("a Reader, Consumer, Subscriber, Requester or List", member);
    return *number;
  }

  void remove(std::size_t number) {
    use()->remove(number);
    members_.erase(number);
  }

  /// No other call may use a member meanwhile.
  std::vector<std::size_t> wait(Duration block) {
    const auto selector = use();
    for (const auto& [number, usage] : members_) {
      if (usage->is_busy) throw std::runtime_error("another call is using one of the members");
    }
    const WaitOptions options{block, stop(block)};
    const Marks marks(members_);
    const auto ready = run([&] { return selector->wait(options); });
    return {ready.begin(), ready.end()};
  }

 private:
  using Members = std::map<std::size_t, std::shared_ptr<Usage>>;

  class Marks {
   public:
    explicit Marks(const Members& members) noexcept : members_(members) { set(true); }
    Marks(const Marks&) = delete;
    Marks& operator=(const Marks&) = delete;
    ~Marks() { set(false); }

   private:
    void set(bool is_busy) const noexcept {
      for (const auto& [number, usage] : members_) usage->is_busy = is_busy;
    }
    const Members& members_;
  };

  template <class Handle>
  void try_add(nb::handle member, std::optional<std::size_t>& number) {
    if (!nb::isinstance<Handle>(member)) return;
    auto& handle = nb::cast<Handle&>(member);
    const auto selector = use();
    const auto added = handle.use();
    number = run([&] { return selector->add(*added); });
    members_[*number] = handle.usage();
  }

  Members members_;
};

}  // namespace

void bind_selector(nb::module_& module) {
  nb::class_<PySelector> type(module, "SelectorBase");
  add_closing(type);
  type.def(nb::init())
      .def("_add", &PySelector::add)
      .def("_remove", &PySelector::remove)
      .def("_wait", &PySelector::wait)
      .def(
          "fileno", [](PySelector& self) { return self.use()->descriptor(); },
          "For an event loop: a descriptor that is readable when `wait` may find something. Call "
          "`wait` each time that it is. Never read or close it.");
}

}  // namespace shmq::python
