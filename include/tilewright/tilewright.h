// The whole public API.
#pragma once

#include "tilewright/device.h"
#include "tilewright/dtype.h"
#include "tilewright/elementwise.h"
#include "tilewright/error.h"
#include "tilewright/indexing.h"
#include "tilewright/model.h"
#include "tilewright/operations.h"
#include "tilewright/tensor.h"
