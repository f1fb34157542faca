package mqtype

// FlushMode says what a confirmed call has survived.
type FlushMode int

const (
	// FlushSync confirms a call once it is on the disk, so it survives a power cut.
	FlushSync FlushMode = iota
	// FlushAsync confirms a call once the operating system has it, so it survives the death of the
	// process. A power cut may lose the last mq.Options.FlushInterval.
	FlushAsync
)

var flushModes = names{"sync", "async"}

// String returns "sync" or "async".
func (m FlushMode) String() string { return flushModes.of(int(m)) }

// MarshalText returns the name that String does.
func (m FlushMode) MarshalText() ([]byte, error) { return flushModes.marshal(int(m)), nil }

// UnmarshalText reads that name in any letter case.
func (m *FlushMode) UnmarshalText(text []byte) error { return flushModes.unmarshal((*int)(m), text) }
