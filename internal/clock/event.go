package clock

import (
	"log/slog"
	"time"
)

// Event is a change to a steady time's history, which its owner has to store and to log.
type Event struct {
	By time.Duration
	// Revised is set if stored deadlines may no longer be where they belong.
	Revised bool

	untrusted, held, lasted bool
	ordinary                bool // It looks like a sleep or downtime.
}

// Events returns those since the last call.
func (s *Steady) Events() []Event {
	events := s.events
	s.events = nil
	return events
}

// Describe returns a line for the log. A restart after a short downtime is only worth slog.LevelDebug.
func (e Event) Describe() (slog.Level, string) {
	level := slog.LevelWarn
	if e.ordinary {
		level = slog.LevelInfo
	}
	switch {
	case e.lasted:
		return level, "the clock's new time has lasted, and is now trusted"
	case e.By < 0:
		return level, "the clock has jumped back"
	case e.held:
		return level, "the clock has jumped far forward; nothing is released or deleted for that until it has lasted 5 minutes"
	case e.untrusted:
		return level, "the clock has jumped forward, or the process was down; nothing is deleted for that until it has lasted 5 minutes"
	case e.ordinary && !e.Revised:
		return slog.LevelDebug, "time has passed in a sleep or downtime"
	}
	return level, "the clock has jumped forward"
}
