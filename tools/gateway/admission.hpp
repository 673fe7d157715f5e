// Who may use a loopback port that has no password: those who could open the store themselves.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace shmq::gateway {

/// Why to refuse this accepted TCP connection, or nothing to admit it. It asks the kernel who owns
/// the other end, and holds that user against the store's mode as it is now. A connection whose
/// owner cannot be found out is refused.
std::optional<std::string> reason_to_refuse(int connection, const std::filesystem::path& store);

}  // namespace shmq::gateway
