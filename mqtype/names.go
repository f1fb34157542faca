package mqtype

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// names lists the names of an enumeration's values, from zero on. A value without a name goes by its number.
type names []string

func (n names) of(value int) string {
	if value < 0 || value >= len(n) || n[value] == "" {
		return strconv.Itoa(value)
	}
	return n[value]
}

func (n names) marshal(value int) []byte {
	if value == 0 {
		return []byte(n[0])
	}
	return []byte(n.of(value))
}

// withoutSeparators makes "in flight", "in-flight" and "in_flight" the same.
var withoutSeparators = strings.NewReplacer(" ", "", "-", "", "_", "").Replace

func (n names) unmarshal(value *int, text []byte) error {
	given := strings.TrimSpace(string(text))
	i := slices.IndexFunc(n, func(name string) bool {
		return strings.EqualFold(withoutSeparators(name), withoutSeparators(given))
	})
	if i >= 0 {
		*value = i
		return nil
	}
	number, err := strconv.Atoi(given)
	if err != nil {
		return fmt.Errorf("%.64q is none of %s", given, strings.TrimPrefix(strings.Join(n, ", "), ", "))
	}
	*value = number
	return nil
}
