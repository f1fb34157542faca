package dedup

// Stats describes a guard. Its counters start at zero on opening.
type Stats struct {
	// Succeeded and Failed count the functions that [Guard.Do] has run. A panic is a failure.
	Succeeded, Failed int64
	// Duplicates counts the calls of Do that found their key marked.
	Duplicates int64

	// Keys is about how many keys are stored, with those that have expired or been forgotten but
	// are not yet cleared away. It is too low while Loading.
	Keys int64
	// Loading is true after opening or recovering, until the stored keys have been read in the background.
	// Answers are right meanwhile, but each takes a look-up.
	Loading bool

	// Filtered counts the keys that the Bloom filter knew to be new, and Lookups those that were
	// looked up in the store.
	Filtered, Lookups int64
	// FilterBytes is the memory of the filter, and of its successor while that is being built.
	FilterBytes int64
}

// Stats returns the guard's figures. It reads only memory, and works after Close too.
func (g *Guard) Stats() Stats {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.index.Stats()
	return Stats{
		Succeeded: g.succeeded, Failed: g.failed, Duplicates: g.duplicates,
		Keys: s.Marks, Loading: s.Loading,
		Filtered: g.filtered + s.Filtered, Lookups: g.lookups + s.Lookups, FilterBytes: s.FilterBytes,
	}
}
