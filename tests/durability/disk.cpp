#include "durability/disk.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <set>
#include <sstream>

#include "format/store_file.hpp"

namespace shmq::test {
namespace {

namespace fs = std::filesystem;
using PagePointer = std::shared_ptr<const Page>;

constexpr std::size_t sector_bytes = 512;
constexpr Page zeroes{};

PretendDisk* pretending = nullptr;
Disk* watching = nullptr;

template <class Result>
Result checked(Result result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

template <class T>
void note(std::vector<T>& versions, const T& now) {
  if (versions.empty()) versions.emplace_back();
  if (versions.back() != now) versions.push_back(now);
}

template <class T>
void keep_last(std::vector<T>& versions) {
  versions.erase(versions.begin(), versions.end() - 1);
}

// How a power loss treats what was not synced.
class Luck {
 public:
  explicit Luck(std::mt19937_64& random) : random_(random) {}

  template <class T>
  const T& pick(const std::vector<T>& versions) {
    if (random_() % 16 < sixteenths_new_) return versions.back();
    return random_() % 2 == 0 || sixteenths_new_ == 0 ? versions.front()
                                                      : versions[random_() % versions.size()];
  }

  PagePointer pick_page(const std::vector<PagePointer>& versions) {
    if (versions.size() == 1 || !tears_ || random_() % 2 == 0) return pick(versions);
    const auto torn = std::make_shared<Page>();
    for (std::size_t at = 0; at < sizeof(Page); at += sector_bytes) {
      if (const PagePointer& from = pick(versions))
        std::memcpy(&(*torn)[at], &(*from)[at], sector_bytes);
    }
    return torn;
  }

 private:
  std::mt19937_64& random_;
  std::uint64_t sixteenths_new_ = std::array{0U, 2U, 8U, 8U, 13U, 15U, 15U, 16U}[random_() % 8];
  bool tears_ = random_() % 2 == 0;
};

}  // namespace

PretendDisk::PretendDisk() { pretending = this; }

PretendDisk::~PretendDisk() { pretending = nullptr; }

void change_boot(const fs::path& store) {
  constexpr auto offset =
      offsetof(format::StoreFile, durability) + offsetof(format::StoreDurability, boot);
  std::fstream file(store / "store", std::ios::in | std::ios::out | std::ios::binary);
  file.seekp(offset).write("old boot", 8);
}

void Image::write_to(const fs::path& path) const {
  fs::remove_all(path);
  fs::create_directory(path);
  for (const auto& [name, file] : files) {
    const int out = checked(::open((path / name).c_str(), O_WRONLY | O_CREAT, 0600), "create");
    for (const auto& [offset, page] : file.pages) {
      checked(::pwrite(out, page->data(), page->size(), static_cast<off_t>(offset)), "write");
    }
    checked(::ftruncate(out, static_cast<off_t>(file.size)), "truncate");
    ::close(out);
  }
  for (const auto& [name, first] : links) fs::create_hard_link(path / first, path / name);
  change_boot(path);
}

Disk::Disk(fs::path directory) : directory_(std::move(directory)) {
  look();
  sync_names();
  for (auto& [inode, file] : files_) {
    keep_last(file.sizes);
    for (auto& [offset, versions] : file.pages) keep_last(versions);
  }
  watching = this;
}

Disk::~Disk() {
  watching = nullptr;
  for (const auto& [inode, file] : files_) ::close(file.descriptor);
}

Disk::Inode Disk::watch(const fs::path& path) {
  struct stat status {};
  checked(::stat(path.c_str(), &status), "stat");
  if (!S_ISREG(status.st_mode)) return 0;
  File& file = files_[status.st_ino];
  if (file.descriptor < 0) file.descriptor = checked(::open(path.c_str(), O_RDONLY), "open");
  return status.st_ino;
}

void Disk::look_at(File& file) {
  note(file.sizes, static_cast<std::uint64_t>(::lseek(file.descriptor, 0, SEEK_END)));
  std::set<std::uint64_t> seen;
  std::vector<Page> run;
  for (off_t from = 0; (from = ::lseek(file.descriptor, from, SEEK_DATA)) >= 0;) {
    const auto bytes = static_cast<std::size_t>(::lseek(file.descriptor, from, SEEK_HOLE) - from);
    run.assign((bytes + sizeof(Page) - 1) / sizeof(Page), zeroes);
    checked(::pread(file.descriptor, run.data(), bytes, from), "read");
    for (const Page& page : run) {
      auto& versions = file.pages[*seen.insert(static_cast<std::uint64_t>(from)).first];
      if (versions.empty()) versions.emplace_back();
      if (std::memcmp(&page, versions.back() ? versions.back().get() : &zeroes, sizeof page) != 0) {
        versions.push_back(std::make_shared<const Page>(page));
      }
      from += static_cast<off_t>(sizeof page);
    }
  }
  for (auto& [offset, versions] : file.pages) {
    if (!seen.contains(offset)) note(versions, PagePointer());
  }
}

void Disk::look() {
  std::map<std::string, Inode> now;
  if (fs::exists(directory_)) {
    for (const auto& entry : fs::directory_iterator(directory_)) {
      now[entry.path().filename()] = watch(entry.path());
    }
  }
  for (const auto& [name, inode] : now) names_[name];
  for (auto& [name, versions] : names_) note(versions, now[name]);
  for (auto& [inode, file] : files_) look_at(file);
}

Image Disk::lose_power(std::mt19937_64& random) const {
  Luck luck(random);
  Image image;
  std::map<Inode, std::string> first_names;
  for (const auto& [name, inodes] : names_) {
    const Inode inode = luck.pick(inodes);
    if (inode == 0) continue;
    if (const auto [first, is_new] = first_names.emplace(inode, name); !is_new) {
      image.links[name] = first->second;
      continue;
    }
    const File& file = files_.at(inode);
    Image::File& left = image.files[name];
    left.size = luck.pick(file.sizes);
    for (const auto& [offset, versions] : file.pages) {
      if (PagePointer page = luck.pick_page(versions)) left.pages[offset] = std::move(page);
    }
  }
  return image;
}

void Disk::begin_sync() {
  look();
  if (during_sync) during_sync();
}

void Disk::sync_names() {
  std::set<Inode> named;
  for (auto& [name, versions] : names_) {
    keep_last(versions);
    named.insert(versions.front());
  }
  std::erase_if(names_, [](const auto& name) { return name.second.front() == 0; });
  std::erase_if(files_, [&](const auto& file) {
    return !named.contains(file.first) && ::close(file.second.descriptor) == 0;
  });
}

void Disk::sync(int descriptor) {
  const fs::path link = "/proc/self/fd/" + std::to_string(descriptor);
  const fs::path path = fs::read_symlink(link);
  if (path == directory_) {
    begin_sync();
    sync_names();
  } else if (path.parent_path() == directory_) {
    File& file = files_.at(watch(link));
    begin_sync();
    keep_last(file.sizes);
    for (auto& [offset, versions] : file.pages) keep_last(versions);
  }
}

void Disk::sync_pages(const void* address, std::size_t size) {
  const auto wanted = reinterpret_cast<std::uint64_t>(address);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(directory_.native() + '/') == std::string::npos) continue;
    std::uint64_t from = 0, to = 0, offset = 0, inode = 0;
    std::string ignored;
    char dash = 0;
    std::istringstream(line) >> std::hex >> from >> dash >> to >> ignored >> offset >> ignored >>
        std::dec >> inode;
    if (wanted < from || wanted >= to) continue;
    begin_sync();
    if (!files_.contains(inode)) return;  // It has been deleted for good.
    offset += wanted - from;
    for (auto& [at, versions] : files_.at(inode).pages) {
      if (at >= offset && at < offset + size) keep_last(versions);
    }
    return;
  }
}

namespace {

int stand_in(const std::function<void()>& sync) {
  if (const int error = pretending->on_sync ? pretending->on_sync() : 0) {
    errno = error;
    return -1;
  }
  if (watching != nullptr) sync();
  return 0;
}

}  // namespace
}  // namespace shmq::test

// NOLINTBEGIN(readability-identifier-naming): the linker chooses these names.
extern "C" {

using shmq::test::pretending;
using shmq::test::stand_in;
using shmq::test::watching;

int __real_fstatfs(int descriptor, struct statfs* status);
int __real_fdatasync(int descriptor);
int __real_fsync(int descriptor);
int __real_msync(void* address, std::size_t size, int flags);

int __wrap_fstatfs(int descriptor, struct statfs* status) {
  const int result = __real_fstatfs(descriptor, status);
  if (pretending != nullptr) status->f_type = EXT4_SUPER_MAGIC;
  return result;
}

int __wrap_fdatasync(int descriptor) {
  if (pretending == nullptr) return __real_fdatasync(descriptor);
  return stand_in([&] { watching->sync(descriptor); });
}

int __wrap_fsync(int descriptor) {
  return pretending == nullptr ? __real_fsync(descriptor) : __wrap_fdatasync(descriptor);
}

int __wrap_msync(void* address, std::size_t size, int flags) {
  if (pretending == nullptr) return __real_msync(address, size, flags);
  return stand_in([&] { watching->sync_pages(address, size); });
}
}
// NOLINTEND(readability-identifier-naming)
