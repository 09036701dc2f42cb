#include <algorithm>

#include "input/container.hpp"
#include "input/file.hpp"
#include "readers.hpp"

namespace strideguard::detail {
namespace {

namespace fs = std::filesystem;

class Folder : public Container {
 public:
  explicit Folder(fs::path root) : root_(std::move(root)) {
    std::vector<Member> found;
    if (const std::error_code error = list("", found)) fail("cannot list it: ", error.message());
    std::ranges::sort(found, {}, &Member::name);
    set_members(std::move(found));
  }

  Bytes read(std::size_t index, const Vet& vet) const override {
    const fs::path path = root_ / members()[index].name;
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (fs::is_directory(status)) {
      const fs::directory_iterator listing(path, error);
      if (error) fail("cannot list it: ", error.message());
      fail<NotADump>("hidden folders and links to folders are not searched");
    }
    if (fs::is_other(status)) fail<NotADump>("it is a pipe, socket or device");  // It could block.
    if (status.type() == fs::file_type::not_found) fail<FailedDownload>("it is a broken link");
    return open_file(path, vet);
  }

 private:
  std::error_code list(const std::string& folder, std::vector<Member>& found) const {
    std::error_code error;
    for (fs::directory_iterator entry(root_ / folder, error); entry != fs::directory_iterator();
         entry.increment(error)) {
      if (found.size() == limits::members) fail("it has more than ", limits::members, " files");
      const std::string name = entry->path().filename().string();
      const std::string path = joined(folder, name, "/");
      std::error_code ignored;  // Reading the member will name the fault.
      // An unzipped torch.save archive has a folder called .data.
      const bool is_searched = entry->is_directory(ignored) && !entry->is_symlink(ignored) &&
                               (!name.starts_with('.') || name == ".data");
      if (is_searched && !list(path, found)) continue;
      found.push_back({path, entry->is_regular_file(ignored) ? entry->file_size(ignored) : 0});
      if (entry->is_symlink(ignored))
        found.back().link = link_target(path, fs::read_symlink(*entry, ignored));
    }
    return error;
  }

  fs::path root_;
};

}  // namespace

std::shared_ptr<const Container> open_folder(const fs::path& path) {
  return std::make_shared<Folder>(path);
}

}  // namespace strideguard::detail
