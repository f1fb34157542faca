package relay

import (
	"slices"

	"github.com/pocketmq/mq/internal/backend"
)

// Occupy implements backend.Consuming.
func (r *Relay) Occupy(l backend.Lane) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.occupied = append(r.occupied, l)
	r.current.Occupy(l)
}

// Vacate implements backend.Consuming.
func (r *Relay) Vacate(l backend.Lane) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.Index(r.occupied, l); i >= 0 {
		r.occupied = slices.Delete(r.occupied, i, i+1)
		r.current.Vacate(l)
	}
}
