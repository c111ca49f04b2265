#pragma once

// The jobs whose progress shares stderr with the log.

namespace halfbyte {

class Progress;

/// Until `end_live_progress`, it is drawn even while no work ends, so a long step is not silent.
void begin_live_progress(Progress& job);
void end_live_progress(Progress& job);

/// Makes room for a line of the log.
void hide_live_progress();

}  // namespace halfbyte
