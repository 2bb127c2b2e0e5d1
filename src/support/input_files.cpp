#include "support/input_files.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <map>
#include <mutex>
#include <system_error>
#include <tuple>

#include "support/error.h"
#include "support/text.h"

namespace aneroid {
namespace {

using Status = struct stat;
using SignalAction = struct sigaction;

/// When the contents were last written, and when anything about the file was.
auto times_of(const Status& status) {
  const auto moment = [](const timespec& time) { return std::pair(time.tv_sec, time.tv_nsec); };
#ifdef __APPLE__
  return std::pair(moment(status.st_mtimespec), moment(status.st_ctimespec));
#else
  return std::pair(moment(status.st_mtim), moment(status.st_ctim));
#endif
}

bool was_written(const Status& before, const Status& now) {
  const auto attributes = [](const Status& s) {
    return std::tie(s.st_mode, s.st_nlink, s.st_uid, s.st_gid);
  };
  // `cp -p` puts the first time back, but nothing can set the second.
  return before.st_size != now.st_size || times_of(before).first != times_of(now).first ||
         (times_of(before).second != times_of(now).second && attributes(before) == attributes(now));
}

/// Every live mapping, for the handler of SIGBUS to tell its own faults by.
struct Mappings {
  std::mutex mutex;
  std::map<const void*, MappedFile*> by_start;
  SignalAction earlier_action{};
};

Mappings& mappings();

}  // namespace

class MappedFile : public std::enable_shared_from_this<MappedFile> {
 public:
  MappedFile(int descriptor, const std::filesystem::path& path)
      : path_(std::filesystem::absolute(path)) {
    if (::fstat(descriptor, &status_) == 0) {
      start_ = ::mmap(nullptr, size(), PROT_READ, MAP_PRIVATE, descriptor, 0);
    }
    if (start_ == MAP_FAILED) {
      fail("{}", lower_case(std::generic_category().message(errno)));
    }
  }
  ~MappedFile() {
    const std::lock_guard lock(mappings().mutex);
    mappings().by_start.erase(start_);
    ::munmap(start_, size());
  }
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  const std::filesystem::path& path() const { return path_; }
  const char* start() const { return static_cast<const char*>(start_); }
  size_t size() const { return static_cast<size_t>(status_.st_size); }

  bool has_changed() const {
    Status now{};
    if (::stat(path_.c_str(), &now) == 0 && now.st_dev == status_.st_dev &&
        now.st_ino == status_.st_ino && was_written(status_, now)) {
      has_changed_ = true;
    }
    return has_changed_;
  }

  void release(size_t offset, size_t count) {
    const size_t first = offset - offset % static_cast<size_t>(::sysconf(_SC_PAGESIZE));
    ::madvise(static_cast<char*>(start_) + first, std::min(offset + count, size()) - first,
              MADV_DONTNEED);
  }

  /// Puts zeros in the place of a file that can no longer be read.
  bool abandon() {
    has_changed_ = true;
    return ::mmap(start_, size(), PROT_READ, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0) == start_;
  }

 private:
  std::filesystem::path path_;
  Status status_{};
  void* start_ = MAP_FAILED;
  mutable std::atomic<bool> has_changed_ = false;
};

namespace {

/// Null if there is none. The caller holds the lock.
MappedFile* file_at(const void* address) {
  const auto after = mappings().by_start.upper_bound(address);
  MappedFile* file = after == mappings().by_start.begin() ? nullptr : std::prev(after)->second;
  return file != nullptr && address < file->start() + file->size() ? file : nullptr;
}

/// May lock in a signal handler: a fault comes from the thread's own read of a file, and nothing
/// reads one while it holds the lock.
bool abandon_file_at(const void* address) {
  const std::lock_guard lock(mappings().mutex);
  MappedFile* file = file_at(address);
  return file != nullptr && file->abandon();
}

void on_bus_error(int number, siginfo_t* info, void* /*context*/) {
  if (!abandon_file_at(info->si_addr)) {
    ::sigaction(number, &mappings().earlier_action, nullptr);
    std::raise(number);
  }
}

Mappings& mappings() {
  // Never destroyed, since a static object may hold a mapping.
  static Mappings& all = *[] {
    auto* made = new Mappings;
    SignalAction action{};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO;
    ::sigaction(SIGBUS, &action, &made->earlier_action);
    const auto unlock = [] { mappings().mutex.unlock(); };
    ::pthread_atfork([] { mappings().mutex.lock(); }, unlock, unlock);
    return made;
  }();
  return all;
}

}  // namespace

void release_if_mapped(const void* data, size_t size) {
  const std::lock_guard lock(mappings().mutex);
  if (MappedFile* file = file_at(data)) {
    file->release(static_cast<size_t>(static_cast<const char*>(data) - file->start()), size);
  }
}

InputFiles InputFiles::all_intact() {
  InputFiles all;
  {
    const std::lock_guard lock(mappings().mutex);
    all.files_.reserve(mappings().by_start.size());
    for (const auto& [start, file] : mappings().by_start) {
      all.files_.push_back(file->weak_from_this().lock());
    }
  }
  std::erase_if(all.files_, [](const auto& file) { return !file || file->has_changed(); });
  return all;
}

Bytes InputFiles::map(int descriptor, const std::filesystem::path& path) {
  const auto file = std::make_shared<MappedFile>(descriptor, path);
  files_.push_back(file);
  const std::lock_guard lock(mappings().mutex);
  mappings().by_start[file->start()] = file.get();
  return {file, file->start(), file->size()};
}

void InputFiles::require_unchanged() const {
  for (const auto& file : files_) {
    if (file->has_changed()) {
      fail("{}: it was rewritten or became unreadable while in use; open it again",
           file->path().string());
    }
  }
}

std::vector<std::filesystem::path> InputFiles::paths() const {
  std::vector<std::filesystem::path> all;
  all.reserve(files_.size());
  for (const auto& file : files_) {
    all.push_back(file->path());
  }
  return all;
}

}  // namespace aneroid
