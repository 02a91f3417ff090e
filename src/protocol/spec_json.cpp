#include "protocol/spec_json.h"

#include "protocol/spec_endpoint.h"
#include "protocol/spec_job.h"

namespace stoker {

std::string spec_to_json(const EndpointSpec& spec) {
  return doc::write_json(write_endpoint_spec(spec));
}

Result<EndpointSpec> spec_from_json(std::string_view text) {
  return read_endpoint_spec(TRY(doc::parse_json(text, "")));
}

std::string spec_to_json(const JobSpec& spec) {
  return doc::write_json(write_job_spec(spec));
}

Result<JobSpec> job_spec_from_json(std::string_view text) {
  return read_job_spec(TRY(doc::parse_json(text, "")));
}

}  // namespace stoker
