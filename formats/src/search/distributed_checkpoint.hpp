#pragma once

#include <functional>
#include <string>
#include <string_view>

#include <strideguard/dump.hpp>

// A folder that torch.distributed.checkpoint wrote. Its .metadata is a pickle that names each
// tensor, and says where each chunk of it lies. Each chunk is a torch.save archive inside a .distcp
// file.

namespace strideguard::detail {

bool is_checkpoint_metadata(std::string_view contents);

/// One dump of whole tensors. `read_file` takes a path from the folder of the .metadata.
Dump read_distributed_checkpoint(const Bytes& metadata,
                                 const std::function<Bytes(const std::string&)>& read_file);

}  // namespace strideguard::detail
