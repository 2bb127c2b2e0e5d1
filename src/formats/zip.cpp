#include "formats/zip.h"

#include <minizip/unzip.h>
#include <minizip/zip.h>
#include <zlib.h>

#include <algorithm>
#include <array>

#include "formats/limits.h"
#include "support/error.h"
#include "support/text.h"

namespace aneroid {
namespace {

/// Deflate cannot shrink data further than this.
constexpr uint64_t kMaxDeflateRatio = 1032;
/// minizip and zlib count the bytes of one call in an int.
constexpr size_t kChunk = size_t{1} << 30;

/// Lets minizip read `source`, or write `target`, as if it were a file.
struct MemoryFile {
  std::string_view source;
  std::string target;
  uint64_t position = 0;

  static MemoryFile& of(void* stream) { return *static_cast<MemoryFile*>(stream); }

  static uLong read(void* /*opaque*/, void* stream, void* out, uLong size) {
    MemoryFile& file = of(stream);
    if (file.position >= file.source.size()) {
      return 0;
    }
    const size_t count = file.source.copy(static_cast<char*>(out), size, file.position);
    file.position += count;
    return count;
  }

  static uLong write(void* /*opaque*/, void* stream, const void* data, uLong size) {
    MemoryFile& file = of(stream);
    file.target.replace(file.position, size, static_cast<const char*>(data), size);
    file.position += size;
    return size;
  }

  static long seek(void* /*opaque*/, void* stream, ZPOS64_T offset, int origin) {
    MemoryFile& file = of(stream);
    const uint64_t end = std::max(file.source.size(), file.target.size());
    const std::array<uint64_t, 3> origins = {0, file.position, end};
    file.position = origins[origin] + offset;
    return file.position <= end ? 0 : -1;
  }

  zlib_filefunc64_def functions() {
    return {.zopen64_file = [](void* opaque, const void*, int) { return opaque; },
            .zread_file = read,
            .zwrite_file = write,
            .ztell64_file = [](void*, void* stream) -> ZPOS64_T { return of(stream).position; },
            .zseek64_file = seek,
            .zclose_file = [](void*, void*) { return 0; },
            .zerror_file = [](void*, void*) { return 0; },
            .opaque = this};
  }
};

/// Where an entry lies, and its sizes.
struct Extent {
  uint64_t size;
  uint64_t stored_size;
  uint64_t header;
};

/// minizip before zlib 1.3 overlooks the 64-bit fields that an entry past 4 GiB has, so they are
/// taken from its directory record here, and its data is found from them.
Extent extent_of(const Bytes& file, uint64_t record) {
  constexpr uint16_t kZip64Field = 1;
  Extent extent{file.read<uint32_t>(record + 24), file.read<uint32_t>(record + 20),
                file.read<uint32_t>(record + 42)};
  const Bytes extra =
      file.slice(record + 46 + file.read<uint16_t>(record + 28), file.read<uint16_t>(record + 30));
  for (uint64_t at = 0; extra.holds(at, 4); at += 4 + extra.read<uint16_t>(at + 2)) {
    uint64_t next = at + 4;
    for (uint64_t* value : {&extent.size, &extent.stored_size, &extent.header}) {
      if (extra.read<uint16_t>(at) == kZip64Field && *value == UINT32_MAX) {
        *value = extra.read<uint64_t>(next);
        next += sizeof(uint64_t);
      }
    }
  }
  return extent;
}

Bytes inflate_entry(std::string_view stored, uint64_t size, uLong checksum) {
  require(size / kMaxDeflateRatio <= stored.size(), "it claims more data than it can hold");
  z_stream stream{};
  require(inflateInit2(&stream, -MAX_WBITS) == Z_OK, "there is no memory to inflate it");
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ending(&stream, inflateEnd);
  // Grown as data arrives, so that a false size costs nothing.
  constexpr size_t kStep = size_t{1} << 22;
  std::string data;
  while (data.size() < size) {
    const size_t done = data.size();
    data.resize(done + std::min<uint64_t>(kStep, size - done));
    const size_t offered = std::min(kChunk, stored.size());
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(stored.data()));
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(&data[done]);
    stream.avail_out = data.size() - done;
    const int status = inflate(&stream, Z_NO_FLUSH);
    require((status == Z_OK || status == Z_STREAM_END) && stream.avail_out == 0,
            "its compressed data is damaged");
    stored.remove_prefix(offered - stream.avail_in);
  }
  require(crc32_z(0, reinterpret_cast<const Bytef*>(data.data()), data.size()) == checksum,
          "its checksum is wrong");
  return Bytes(std::move(data));
}

Bytes read_entry(const Bytes& file, const unz_file_info64& info, const Extent& extent) {
  require((info.flag & 1) == 0, "it is encrypted");
  require(info.compression_method == 0 || info.compression_method == Z_DEFLATED,
          "its compression method is neither deflate nor none");
  constexpr uint64_t kHeaderSize = 30;
  require(file.holds(extent.header, kHeaderSize) &&
              file.view().substr(extent.header).starts_with("PK\x03\x04"),
          "its header is damaged");
  const Bytes stored =
      file.slice(extent.header + kHeaderSize + file.read<uint16_t>(extent.header + 26) +
                     file.read<uint16_t>(extent.header + 28),
                 extent.stored_size);
  return info.compression_method == 0 ? stored
                                      : inflate_entry(stored.view(), extent.size, info.crc);
}

/// Some archivers start names with "./", and some on Windows part them with backslashes.
std::string plain_path(std::string path) {
  std::ranges::replace(path, '\\', '/');
  std::vector<std::string_view> parts = split(path, '/');
  std::erase(parts, ".");
  return (path.starts_with('/') ? "/" : "") + join(parts, "/") + (path.ends_with('/') ? "/" : "");
}

}  // namespace

bool looks_like_zip(const Bytes& file) {
  return file.view().starts_with("PK\x03\x04") || file.view().starts_with("PK\x05\x06");
}

ZipEntries read_zip(const Bytes& file) {
  constexpr size_t kEmptyArchiveSize = 22;
  if (file.size() == kEmptyArchiveSize && file.view().starts_with("PK\x05\x06")) {
    return {};
  }
  MemoryFile memory{.source = file.view()};
  zlib_filefunc64_def functions = memory.functions();
  const std::unique_ptr<void, int (*)(void*)> archive(unzOpen2_64("", &functions), unzClose);
  require(archive != nullptr, "the zip archive is cut short or damaged");

  ZipEntries entries;
  uint64_t stored = 0;
  std::array<char, 4096> name{};
  for (int status = unzGoToFirstFile(archive.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(archive.get())) {
    unz_file_info64 info{};
    require(status == UNZ_OK &&
                unzGetCurrentFileInfo64(archive.get(), &info, name.data(), name.size(), nullptr, 0,
                                        nullptr, 0) == UNZ_OK &&
                info.size_filename < name.size(),
            "the zip archive's directory is damaged");
    require(std::ssize(entries) < kMaxEntries, "it has more than {} entries", kMaxEntries);
    const Extent extent = extent_of(file, unzGetOffset64(archive.get()));
    require(extent.stored_size <= file.size() - stored, "the zip archive's entries overlap");
    stored += extent.stored_size;
    const std::string path = plain_path({name.data(), info.size_filename});
    entries.emplace_back(path, with_context(path, [&] { return read_entry(file, info, extent); }));
  }
  return entries;
}

FileTree unwrap_folder(const ZipEntries& entries) {
  FileTree files;
  for (const auto& [path, bytes] : entries) {
    if (!path.ends_with('/') && !is_litter(path)) {
      require(is_safe_relative_path(path), "the entry `{}` leads outside the archive", path);
      files[path] = bytes;
    }
  }
  if (files.empty()) {
    return files;
  }
  // The paths are sorted, so what the first and the last share, all share.
  const std::string& first = files.begin()->first;
  const std::string shared(first.begin(), std::ranges::mismatch(first, files.rbegin()->first).in1);
  const size_t slash = shared.rfind('/');
  return slash == std::string::npos ? files : subtree(files, shared.substr(0, slash + 1));
}

Content write_zip(const std::vector<std::pair<std::string, Content>>& entries) {
  MemoryFile memory;
  zlib_filefunc64_def functions = memory.functions();
  zipFile archive = zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &functions);
  zip_fileinfo info{};
  info.tmz_date.tm_mday = 1;
  info.tmz_date.tm_year = 1980;
  int status = ZIP_OK;
  for (const auto& [name, content] : entries) {
    const int is_large = content.size() >= UINT32_MAX ? 1 : 0;
    status |= zipOpenNewFileInZip64(archive, name.c_str(), &info, nullptr, 0, nullptr, 0, nullptr,
                                    0, 0, is_large);
    content.for_each_piece([&](const Bytes& piece) {
      for (size_t done = 0; done < piece.size(); done += kChunk) {
        status |= zipWriteInFileInZip(archive, piece.data() + done,
                                      std::min(kChunk, piece.size() - done));
      }
    });
    status |= zipCloseFileInZip(archive);
  }
  status |= zipClose(archive, nullptr);
  require(status == ZIP_OK, "the zip archive cannot be written");
  return Content(std::move(memory.target));
}

}  // namespace aneroid
