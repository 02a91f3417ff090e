#include "cli/upload.h"

#include <algorithm>
#include <map>

#include "base/unit_text.h"
#include "cli/console.h"
#include "platform/os/crypto.h"

namespace stoker::cli {
namespace {

constexpr std::size_t kDigestsInRequest = 1000;
constexpr Duration kBlobTimeout = 10min;

struct Chunk {
  const SourceFile* file = nullptr;
  std::size_t index = 0;

  Bytes size() const {
    return std::min(kSourceChunkSize, file->size - kSourceChunkSize * static_cast<std::int64_t>(index));
  }
};

using Chunks = std::map<std::string, Chunk>;  // by digest

Result<Chunks> read_chunks(SourceScan& scan) {
  ProgressLine progress;
  Chunks chunks;
  Bytes done;
  for (SourceFile& file : scan.manifest.files) {
    progress.show(fmt::format("Reading {} of {}", to_rough_text(done), to_rough_text(scan.size)));
    TRY(add_chunks(scan.folder, file));
    for (std::size_t i = 0; i < file.chunks.size(); ++i) {
      chunks.emplace(file.chunks[i], Chunk{&file, i});
    }
    done += file.size;
  }
  return chunks;
}

Result<std::vector<std::string>> ask_missing(ApiClient& server, const api::Digests& digests) {
  const std::string body = to_json(digests);
  return TRY(server.fetch_as<api::Digests>({.method = "POST", .url = "/v1/blobs/missing", .body = body}))
      .digests;
}

Result<Chunks> missing_of(ApiClient& server, Chunks chunks) {
  Chunks missing;
  while (!chunks.empty()) {
    Chunks batch;
    api::Digests asked;
    while (!chunks.empty() && batch.size() < kDigestsInRequest) {
      asked.digests.push_back(chunks.begin()->first);
      batch.insert(chunks.extract(chunks.begin()));
    }
    for (const std::string& digest : TRY(ask_missing(server, asked))) {
      missing.insert(batch.extract(digest));
    }
  }
  return missing;
}

Result<> put_blob(ApiClient& server, const std::string& digest, std::string_view contents) {
  TRY(server.fetch({.method = "PUT",
                    .url = "/v1/blobs/" + digest,
                    .headers = {{"Content-Type", "application/octet-stream"}},
                    .body = contents,
                    .timeout = kBlobTimeout}));
  return {};
}

// Gives their size.
Result<Bytes> put_chunks(ApiClient& server, const Path& folder, const Chunks& chunks) {
  Bytes total;
  for (const auto& [digest, chunk] : chunks) {
    total += chunk.size();
  }
  ProgressLine progress;
  Bytes done;
  for (const auto& [digest, chunk] : chunks) {
    progress.show(fmt::format("Uploading {} of {}", to_rough_text(done), to_rough_text(total)));
    TRY(put_blob(server, digest, TRY(read_chunk(folder, *chunk.file, chunk.index))));
    done += chunk.size();
  }
  return total;
}

}  // namespace

Result<std::string> upload_source(ApiClient& server, SourceScan scan) {
  Chunks chunks = TRY(read_chunks(scan));
  const std::string manifest = to_json(scan.manifest);
  if (std::ssize(manifest) > kMaxBlobSize.value) {
    return fail(ErrorCode::TooLarge,
                "the list of the files in {} is over the limit of {}; add some to .gitignore", scan.folder,
                to_rough_text(kMaxBlobSize));
  }
  const Bytes sent = TRY(put_chunks(server, scan.folder, TRY(missing_of(server, std::move(chunks)))));
  std::string digest = digest_of(manifest);
  if (!TRY(ask_missing(server, {{digest}})).empty()) {
    TRY(put_blob(server, digest, manifest));
    print_progress(
        fmt::format("Uploaded {} ({}; {} new)", scan.folder, describe_size(scan), to_rough_text(sent)));
  }
  return digest;
}

std::string describe_size(const SourceScan& scan) {
  const std::size_t count = scan.manifest.files.size();
  return fmt::format("{} file{}, {}", count, count == 1 ? "" : "s", to_rough_text(scan.size));
}

}  // namespace stoker::cli
