#include "write/draft.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>

#include "failure.hpp"

namespace strideguard::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view writing = "write it";

/// The file that open() would reach, so a link stays a link, and "missing/../x" is not "x".
fs::path resolve(const fs::path& target) {
  std::error_code error;
  const fs::file_status status = fs::status(target, error);
  const bool exists = fs::exists(status);
  if (exists && !fs::is_regular_file(status)) fail("it exists, and is no plain file");
  const fs::path found = fs::canonical(exists ? target : ("." / target).parent_path() / ".", error);
  if (error) fail("cannot ", writing, ": ", error.message());
  return exists ? found : found / target.filename();
}

void require_space(const fs::path& folder, std::uint64_t bytes) {
  std::error_code error;
  const fs::space_info space = fs::space(folder, error);
  if (error || space.capacity == 0 || bytes <= space.available) return;
  fail("it would take ", bytes_text(static_cast<std::int64_t>(bytes)), ", and the disk has ",
       bytes_text(static_cast<std::int64_t>(space.available)), " free");
}

}  // namespace

Draft::Draft(const fs::path& target, std::uint64_t bytes) : target_(resolve(target)) {
  const fs::path folder = target_.parent_path();
  require_space(folder, bytes);
  static std::atomic<int> drafts = 0;
  const auto now = fs::file_time_type::clock::now().time_since_epoch().count();
  name_ = folder / concat(".strideguard-", getpid(), "-", drafts++, "-", now % 1'000'000'000);

  file_.emplace(open(name_.c_str(), O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, 0666), writing);
  struct stat earlier{};
  if (stat(target_.c_str(), &earlier) == 0) fchmod(file_->number(), earlier.st_mode & 0777);
}

Draft::~Draft() { unlink(name_.c_str()); }

void Draft::write_at(std::size_t position, std::string_view bytes) const {
  file_->write_at(position, bytes, writing);
}

void Draft::publish() const {
  if (fsync(file_->number()) != 0 || rename(name_.c_str(), target_.c_str()) != 0) {
    fail_from_errno(writing);
  }
}

}  // namespace strideguard::detail
