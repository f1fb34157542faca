package input

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

var (
	// wholeNumber takes digits that are grouped as the dashboard shows them, or as Go allows.
	wholeNumber = regexp.MustCompile(`^(\d+(_\d+)*|[1-9]\d{0,2}(,\d{3})+)$`)
	// sizeWithUnit has no comma, which humanize would drop, so that 1,5GB would be 15 GB.
	sizeWithUnit = regexp.MustCompile(`^(?i)(\d+ *(b|bytes?)|\d*\.?\d+ *[kmgtpe]i?b?)$`)
)

// Whole reads a decimal number that is not negative, such as 7 or 100,000.
func Whole[N int | int64](text string) (N, error) {
	text = strings.TrimSpace(text)
	if !wholeNumber.MatchString(text) {
		return 0, errors.New("it needs a whole number")
	}
	n, err := strconv.ParseInt(strings.NewReplacer(",", "", "_", "").Replace(text), 10, 64)
	if err != nil || int64(N(n)) != n {
		return 0, errors.New("the number is too large")
	}
	return N(n), nil
}

// Size reads a number of bytes, such as 4096, 512KiB or 1.5 GB.
func Size(text string) (int64, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	switch {
	case wholeNumber.MatchString(text):
		return Whole[int64](text)
	case strings.Contains(text, ","):
		return 0, errors.New("a comma in a size can be read in two ways; write one such as 1.5GB or 1500MB")
	case !sizeWithUnit.MatchString(text):
		return 0, errors.New("it needs a size such as 512KiB or 2GB")
	}
	n, err := humanize.ParseBytes(strings.NewReplacer("bytes", "", "byte", "").Replace(text))
	if err != nil || n > math.MaxInt64 {
		return 0, errors.New("the size is too large")
	}
	return int64(n), nil
}
