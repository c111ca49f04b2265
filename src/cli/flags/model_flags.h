#pragma once

#include <string>

#include "cli/flags/flags.h"
#include "runtime/loading/model_options.h"

namespace halfbyte {

Flag model_path_flag(std::string& path);
Flag revision_flag(std::string& revision);
Flag chat_template_flag(std::string& file);
Flag all_rows_flag(ModelOptions& options);
Flag tuning_table_flag(ModelOptions& options);
Flag device_flag(ModelOptions& options);

/// Where and in what precision the model runs.
Flags device_flags(ModelOptions& options);

/// Those that change the shapes which a rank runs.
Flags layout_flags(LayoutOptions& options);

/// The layout's, and the ones for starting and watching the ranks.
Flags rank_flags(LayoutOptions& options);

Flags speculation_flags(SpeculationOptions& options);

/// The device's, the size of the cache, speculation and ranks.
Flags engine_flags(ModelOptions& options);

}  // namespace halfbyte
