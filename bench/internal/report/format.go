package report

import (
	"fmt"
	"strconv"

	"github.com/pocketmq/mq/bench/internal/system"
)

// Number formats a figure that is not negative: whole and grouped in thousands from 100 up, and
// with three significant digits below.
func Number(v float64) string {
	if v < 99.95 {
		return strconv.FormatFloat(v, 'g', 3, 64)
	}
	digits := strconv.FormatFloat(v, 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func (c Comparison) remark() string {
	if c.Partial {
		return "peers missing"
	}
	return ""
}

func (c Comparison) describeRatio() string {
	if c.Ratio.Min == c.Ratio.Max {
		return Number(c.Ratio.Median) + "×"
	}
	return fmt.Sprintf("%s× (%s to %s)", Number(c.Ratio.Median), Number(c.Ratio.Min), Number(c.Ratio.Max))
}

func (e Entry) label() string {
	if e.Role == system.Limit {
		return e.System + " (send only)"
	}
	return e.System
}
