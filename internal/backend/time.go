package backend

import (
	"math"
	"time"
)

// UnixNano is t.UnixNano, held within the years that it can express, and never zero.
func UnixNano(t time.Time) int64 {
	return int64(min(max(t.Sub(time.Unix(0, 0)), 1), math.MaxInt64-1))
}

// TimeOf reverses UnixNano, and turns zero into the zero time.
func TimeOf(nanos int64) time.Time {
	if nanos == 0 {
		return time.Time{}
	}
	return time.Unix(0, nanos)
}
