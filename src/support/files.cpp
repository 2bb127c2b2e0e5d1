#include "support/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <random>
#include <system_error>

#include "support/error.h"
#include "support/interruption.h"
#include "support/signal_cleanup.h"
#include "support/text.h"

namespace aneroid {
namespace {

namespace fs = std::filesystem;

// A package holds a handful of files, a few folders deep. These also end a loop of links.
constexpr int kMaxFolderDepth = 16;
constexpr int kMaxFolderEntries = 10'000;

[[noreturn]] void fail_with_errno() {
  fail("{}", lower_case(std::generic_category().message(errno)));
}

class Descriptor {
 public:
  Descriptor(const Path& path, int flags) : fd_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
    if (fd_ < 0) {
      fail_with_errno();
    }
  }
  ~Descriptor() { ::close(fd_); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int get() const { return fd_; }

 private:
  int fd_;
};

void map_entries(const Path& folder, const std::string& prefix, int depth, int& seen,
                 FileTree& tree, InputFiles* inputs) {
  require(depth <= kMaxFolderDepth, "its folders nest more than {} deep", kMaxFolderDepth);
  const size_t before = tree.size();
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    require(++seen <= kMaxFolderEntries, "it holds more than {} files", kMaxFolderEntries);
    const std::string name = prefix + it->path().filename().string();
    std::error_code ignored;
    if (is_litter(name)) {
      continue;
    }
    if (it->is_directory(ignored)) {
      map_entries(it->path(), name + "/", depth + 1, seen, tree, inputs);
    } else if (it->is_regular_file(ignored)) {
      tree[name] = with_context(name, [&] { return map_file(it->path(), inputs); });
    }
  }
  require(!error, "{}{}", prefix.empty() ? "" : prefix + ": ", lower_case(error.message()));
  if (tree.size() == before && !prefix.empty()) {
    tree[prefix] = {};
  }
}

void write_all(int fd, std::string_view rest) {
  while (!rest.empty()) {
    // macOS refuses a write of 2 GiB or more.
    const ssize_t written = ::write(fd, rest.data(), std::min<size_t>(rest.size(), 1U << 30));
    if (written < 0 && errno != EINTR) {
      fail_with_errno();
    }
    rest.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void flush(int fd) {
  if (::fsync(fd) != 0 && errno != EINVAL) {
    fail_with_errno();
  }
}

/// Flushes as it goes, on another thread, so that the disk works while later pieces are made.
void write_new_file(const Path& path, const Content& content) {
  constexpr size_t kFlushBytes = size_t{32} << 20;
  const Descriptor file(path, O_WRONLY | O_CREAT | O_EXCL);
  std::future<void> flushing = std::async(std::launch::deferred, [] {});
  size_t unflushed = 0;
  content.for_each_piece([&](const Bytes& piece) {
    Interruptible::poll();
    write_all(file.get(), piece.view());
    unflushed += piece.size();
    if (unflushed >= kFlushBytes &&
        flushing.wait_for(std::chrono::seconds(0)) != std::future_status::timeout) {
      flushing.get();
      flushing = std::async(std::launch::async, flush, file.get());
      unflushed = 0;
    }
  });
  flushing.get();
  flush(file.get());
}

void rename_over(const Path& from, const Path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) {
    fail_with_errno();
  }
}

bool exchange(const Path& a, const Path& b) {
#ifdef __APPLE__
  return ::renamex_np(a.c_str(), b.c_str(), RENAME_SWAP) == 0;
#else
  return ::renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0;
#endif
}

/// Puts the folder `from` at `to`, and whatever was there beside `from`.
void replace_folder(const Path& from, const Path& to) {
  if (!fs::exists(to)) {
    rename_over(from, to);
  } else if (!exchange(from, to)) {  // Not every file system can swap.
    const Path old = from.parent_path() / "old";
    rename_over(to, old);
    if (::rename(from.c_str(), to.c_str()) != 0) {
      const int cause = errno;
      rename_over(old, to);
      errno = cause;
      fail_with_errno();
    }
  }
}

/// Puts `staged` in the place of `target`, which is no link, with the permissions of what is there.
void replace(const Path& staged, const Path& target) {
  std::error_code ignored;
  const bool is_folder = fs::is_directory(staged, ignored);
  if (const fs::file_status old = fs::status(target, ignored); fs::exists(old)) {
    require(is_folder ? fs::is_directory(old) : fs::is_regular_file(old),
            "something that is not a {} is already there", is_folder ? "folder" : "regular file");
    fs::permissions(staged, old.permissions(), ignored);
  }
  const auto deferred = defer_signals();
  return is_folder ? replace_folder(staged, target) : rename_over(staged, target);
}

/// Has `write` make what goes at `path` in a scratch folder beside it, from where a rename is
/// atomic.
template <typename Write>
void write_by_rename(const Path& path, const Write& write) {
  with_context(path.string() + ": cannot write", [&] {
    try {
      const Path target = followed(path);
      const TemporaryFolder staging(target.parent_path() / ".aneroid");
      write(staging.path() / "new");
      Interruptible::poll_now();
      replace(staging.path() / "new", target);
    } catch (const fs::filesystem_error& error) {
      fail("{}", lower_case(error.code().message()));
    }
  });
}

}  // namespace

Bytes map_file(const Path& path, InputFiles* inputs) {
  // Without O_NONBLOCK, opening a pipe waits for a writer.
  const Descriptor file(path, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) {
    fail_with_errno();
  }
  require(!S_ISDIR(status.st_mode), "it is a folder, not a file");
  require(S_ISREG(status.st_mode), "it is a pipe or a device, not a regular file");
  InputFiles unwatched;
  return status.st_size == 0 ? Bytes()
                             : (inputs != nullptr ? *inputs : unwatched).map(file.get(), path);
}

FileTree map_folder(const Path& folder, InputFiles* inputs) {
  FileTree tree;
  int seen = 0;
  map_entries(folder, "", 0, seen, tree, inputs);
  return tree;
}

bool is_litter(std::string_view name) {
  return std::ranges::any_of(split(name, '/'), [](std::string_view part) {
    return part == ".DS_Store" || part == "__MACOSX" || part.starts_with("._");
  });
}

bool is_safe_relative_path(std::string_view path) {
  const std::vector<std::string_view> parts = split(path, '/');
  return !parts.empty() && !path.starts_with('/') && path.find('\0') == std::string_view::npos &&
         std::ranges::none_of(parts, [](auto part) { return part == ".." || part == "."; });
}

FileTree subtree(const FileTree& tree, std::string_view prefix) {
  FileTree inside;
  for (auto it = tree.upper_bound(std::string(prefix));
       it != tree.end() && it->first.starts_with(prefix); ++it) {
    inside[it->first.substr(prefix.size())] = it->second;
  }
  return inside;
}

void write_file(const Path& path, const Content& content) {
  write_by_rename(path, [&](const Path& staged) { write_new_file(staged, content); });
}

void write_folder(const Path& path, const ContentTree& files) {
  const auto make_folders = [](const Path& folder) {
    const auto deferred = defer_signals();  // Or it could bring back one that was just cleaned up.
    fs::create_directories(folder);
  };
  write_by_rename(path, [&](const Path& staged) {
    make_folders(staged);
    for (const auto& [name, content] : files) {
      require(is_safe_relative_path(name), "the name `{}` leads outside the folder", name);
      make_folders((staged / name).parent_path());
      if (!name.ends_with('/')) {
        write_new_file(staged / name, content);
      }
    }
  });
}

void move_into_place(const Path& staged, const Path& path) {
  with_context(path.string() + ": cannot write", [&] { replace(staged, followed(path)); });
}

Path without_trailing_slash(const Path& path) {
  return path.has_filename() || !path.has_relative_path() ? path : path.parent_path();
}

Path followed(const Path& path) {
  constexpr int kMaxLinks = 40;
  Path target = without_trailing_slash(path);
  std::error_code ignored;
  for (int links = 0; fs::is_symlink(target, ignored); ++links) {
    require(links < kMaxLinks, "it is a loop of symbolic links");
    target = without_trailing_slash(target.parent_path() / fs::read_symlink(target, ignored));
  }
  return target;
}

TemporaryFolder::TemporaryFolder(const Path& prefix) {
  std::random_device random;
  path_ = fs::absolute(prefix).string() + fmt::format("-{:08x}{:08x}", random(), random());
  // Known before it is made, so that no signal falls between the two.
  const auto deferred = defer_signals();
  remove_on_signal(path_);
  if (::mkdir(path_.c_str(), S_IRWXU) != 0) {
    const int cause = errno;
    forget_on_signal(path_);
    require(cause != ENOENT, "there is no folder {}", prefix.parent_path().string());
    errno = cause;
    fail_with_errno();
  }
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
  forget_on_signal(path_);
}

}  // namespace aneroid
