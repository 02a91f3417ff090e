#include "protocol/spec_json.h"

#include "protocol/spec_endpoint.h"

namespace stoker {

std::string spec_to_json(const EndpointSpec& spec) {
  return doc::write_json(write_endpoint_spec(spec));
}

Result<EndpointSpec> spec_from_json(std::string_view text) {
  return read_endpoint_spec(TRY(doc::parse_json(text, "")));
}

}  // namespace stoker
