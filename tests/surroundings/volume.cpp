#include "surroundings/volume.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <unistd.h>

#include <fstream>

#include "support/trials.hpp"

namespace shmq::test {
namespace {

namespace fs = std::filesystem;

bool has_image(const std::string& type) {
  return type != "tmpfs" && type != "ramfs" && type != "hugetlbfs";
}

}  // namespace

bool is_allowed(const std::function<bool()>& change) {
  return Child([&] { ::_exit(change() ? 0 : 1); }).succeeds();
}

// Each step must succeed before the next, or a mount would show outside.
bool enter_private_mounts() {
  return ::unshare(CLONE_NEWNS) == 0 &&
         ::mount("none", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
}

std::optional<std::string> why_not_mountable(const std::string& type) {
  if (!is_allowed(enter_private_mounts)) return "a private mount needs CAP_SYS_ADMIN";
  if (has_image(type) && !fs::exists("/dev/loop-control")) return "there are no loop devices";
  std::ifstream known("/proc/filesystems");
  for (std::string word; known >> word;) {
    if (word == type) return std::nullopt;
  }
  return "the kernel has not loaded " + type;
}

void run_program(std::vector<std::string> arguments) {
  Child child([&] {
    std::vector<char*> words;
    words.reserve(arguments.size() + 1);
    for (std::string& word : arguments) words.push_back(word.data());
    words.push_back(nullptr);
    ::execvp(words.front(), words.data());
    ::_exit(127);
  });
  require(child.succeeds(), arguments.front(), " has failed, or is not installed");
}

Volume::Volume(std::string type)
    : type_(std::move(type)), path_(type_ == "overlay" ? scratch_.path() / "merged" : disk_) {
  fs::create_directory(disk_);
  fs::create_directory(path_);
  if (has_image(type_)) {
    std::ofstream(image_).close();
    fs::resize_file(image_, 320 * mib);  // XFS accepts no less than 300.
    if (type_ == "xfs" || type_ == "btrfs") {
      run_program({"mkfs." + type_, "-q", image_});
    } else {
      run_program({"mkfs.ext4", "-q", "-b4096", "-m0", "-Elazy_journal_init=1", image_});
    }
  }
  mount();
}

Volume::~Volume() {
  if (path_ != disk_) ::umount2(path_.c_str(), MNT_DETACH);
  ::umount2(disk_.c_str(), MNT_DETACH);
}

void Volume::mount() const {
  if (!has_image(type_)) {
    const char* const options = type_ == "tmpfs" ? "size=320m" : "";
    return require(::mount("none", disk_.c_str(), type_.c_str(), 0, options) == 0, "mount failed");
  }
  run_program({"mount", "-oloop", image_, disk_});
  if (type_ != "overlay") return;
  std::string options;
  for (const std::string layer : {"lower", "upper", "work"}) {
    fs::create_directory(disk_ / layer);
    options += layer + "dir=" + (disk_ / layer).native() + ',';
  }
  options.pop_back();
  require(::mount("none", path_.c_str(), "overlay", 0, options.c_str()) == 0, "mount failed");
}

void Volume::remount() const {
  require(path_ == disk_ || ::umount(path_.c_str()) == 0, "the overlay is busy");
  require(::umount(disk_.c_str()) == 0, "the volume is busy");
  mount();
}

void Volume::cut_off() const {
  std::uint32_t without_flushing_the_log = 2;
  const int root = ::open(disk_.c_str(), O_RDONLY | O_CLOEXEC);
  require(::ioctl(root, _IOR('X', 125, std::uint32_t), &without_flushing_the_log) == 0,
          "the shutdown failed");
  ::close(root);
}

// A sync frees blocks that were only held in reserve, so it goes round several times.
void Volume::lose_from_disk(std::string_view bytes) const {
  std::fstream image(image_, std::ios::in | std::ios::out | std::ios::binary);
  std::string block(mib, '\0');
  for (std::streamoff start = 0; image.seekg(start).read(block.data(), mib); start += mib) {
    for (auto at = block.find(bytes); at != std::string::npos; at = block.find(bytes, at + 1)) {
      image.seekp(start + static_cast<std::streamoff>(at)) << std::string(bytes.size(), '\0');
    }
  }
}

void Volume::fill() const {
  const int file = ::open((path_ / "ballast").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  require(file >= 0, "cannot open the ballast");
  for (int round = 0; round < 3; ++round) {
    ::syncfs(file);
    for (off_t step = 64 * mib; step >= 4096; step /= 2) {
      while (::fallocate(file, 0, ::lseek(file, 0, SEEK_END), step) == 0) {
      }
    }
    const std::string page(4096, 'x');
    while (::pwrite(file, page.data(), page.size(), ::lseek(file, 0, SEEK_END)) > 0) {
    }
  }
  ::close(file);
}

void Volume::free_room() const {
  fs::resize_file(path_ / "ballast", 0);
  const int root = ::open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  ::syncfs(root);
  ::close(root);
}

}  // namespace shmq::test
