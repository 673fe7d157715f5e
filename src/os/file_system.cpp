#include "os/file_system.hpp"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "os/failure.hpp"

namespace shmq::os {
namespace {

// The kernel's public headers lack these, or have had them only since a late version.
constexpr std::uint32_t zfs_magic = 0x2fc12fc1;
constexpr std::uint32_t cifs_magic = 0xff534d42;
constexpr std::uint32_t smb2_magic = 0xfe534d42;
constexpr std::uint32_t ceph_magic = 0x00c36400;
constexpr std::uint32_t lustre_magic = 0x0bd00bd0;
constexpr std::uint32_t gfs2_magic = 0x01161970;
constexpr unsigned statx_unique_mount_id = 0x4000;

const char* objection_to(std::uint32_t type) noexcept {
  if (type == RAMFS_MAGIC)
    return "is on ramfs, which can neither allocate pages ahead nor free them";
  if (type == HUGETLBFS_MAGIC) return "is on hugetlbfs, whose files have only whole huge pages";
  constexpr std::uint32_t networked[] = {
      NFS_SUPER_MAGIC, SMB_SUPER_MAGIC,  cifs_magic, smb2_magic,   ceph_magic, AFS_SUPER_MAGIC,
      AFS_FS_MAGIC,    CODA_SUPER_MAGIC, V9FS_MAGIC, lustre_magic, gfs2_magic, OCFS2_SUPER_MAGIC};
  if (std::ranges::count(networked, type) == 0) return nullptr;
  return "is on a network file system, whose users do not share one copy of each page";
}

// ext4 and XFS make a folder in sysfs each time that they open a volume, and its inode number is
// not used again in that boot. Unlike a mount's ID, it is the same through every bind mount.
std::optional<std::string> identify_superblock(const File& directory) {
  const dev_t device = directory.status().inode.device;
  std::error_code error;
  const std::filesystem::path disk = std::filesystem::read_symlink(
      "/sys/dev/block/" + std::to_string(major(device)) + ':' + std::to_string(minor(device)),
      error);
  if (error) return std::nullopt;
  for (const std::filesystem::path driver : {"/sys/fs/ext4", "/sys/fs/xfs"}) {
    if (struct stat status{}; ::stat((driver / disk.filename()).c_str(), &status) == 0) {
      return " superblock " + std::to_string(status.st_ino);
    }
  }
  return std::nullopt;
}

}  // namespace

FileSystem file_system_of(const File& file) {
  struct statfs status {};
  if (::fstatfs(file.descriptor(), &status) != 0) fail_system(errno, "examine", file.path());
  const auto type = static_cast<std::uint32_t>(status.f_type);
  const auto block_bytes = static_cast<std::uint64_t>(status.f_frsize);
  const bool is_unlimited = status.f_blocks == 0;  // As a tmpfs with no size reports.
  return {.is_in_memory = type == TMPFS_MAGIC,
          .mappings_keep_locks = type == TMPFS_MAGIC || type == EXT4_SUPER_MAGIC ||
                                 type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
                                 type == F2FS_SUPER_MAGIC || type == zfs_magic,
          // An overlay does not tell what lies beneath it.
          .copies_on_write = type == BTRFS_SUPER_MAGIC || type == OVERLAYFS_SUPER_MAGIC,
          .objection = objection_to(type),
          .total_bytes = is_unlimited ? INT64_MAX : status.f_blocks * block_bytes,
          .free_bytes = is_unlimited ? INT64_MAX : status.f_bavail * block_bytes};
}

// A file system beneath an overlay that does not know the flag has no need of it.
void overwrite_in_place(const File& file) {
  int flags = 0;
  if (::ioctl(file.descriptor(), FS_IOC_GETFLAGS, &flags) != 0) return;
  flags = (flags & ~FS_COMPR_FL) | FS_NOCOW_FL;
  ::ioctl(file.descriptor(), FS_IOC_SETFLAGS, &flags);
}

std::optional<std::string> boot_id() { return read_text("/proc/sys/kernel/random/boot_id"); }

MountIdentity identify_mount(const File& directory) {
  const std::optional<std::string> boot = boot_id();
  if (const auto superblock = identify_superblock(directory)) {
    return {boot.value_or("") + *superblock, boot.has_value()};
  }
  struct statx status {};
  const bool has_id =
      ::statx(directory.descriptor(), "", AT_EMPTY_PATH, statx_unique_mount_id, &status) == 0 &&
      (status.stx_mask & statx_unique_mount_id) != 0;
  return {boot.value_or("") + (has_id ? " mount " + std::to_string(status.stx_mnt_id) : ""),
          boot && has_id};
}

}  // namespace shmq::os
