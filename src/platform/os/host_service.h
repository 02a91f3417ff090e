#pragma once

#include "core/model/host_service.h"
