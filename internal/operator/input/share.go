package input

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

// Rate reads a number of events in a second, such as 10, 0.5, 10/s, 600/min or 5/10s. It takes "none" for zero.
func Rate(text string) (float64, error) {
	if Word(text) == "none" {
		return 0, nil
	}
	count, per, hasUnit := strings.Cut(text, "/")
	n, ok := decimal(count)
	if !ok {
		return 0, errors.New("it needs a rate such as 10, 0.5, 600/min or none")
	}
	if !hasUnit {
		return n, nil
	}
	per = strings.TrimSpace(per)
	if strings.IndexAny(per, "0123456789.") != 0 {
		per = "1" + per
	}
	period, err := Duration(per)
	if err != nil || period <= 0 {
		return 0, errors.New("it needs a time behind the slash, as in 10/s, 600/min or 5/10s")
	}
	return n / period.Seconds(), nil
}

// Share reads a number from 0 to 1, such as 0.2 or 20%. It takes "none" for zero.
func Share(text string) (float64, error) {
	if Word(text) == "none" {
		return 0, nil
	}
	number, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	share, ok := decimal(number)
	if percent {
		share /= 100
	}
	if !ok || share > 1 {
		return 0, errors.New("it needs a share from 0 to 1, such as 0.2 or 20%, or none")
	}
	return share, nil
}

// decimal reads a finite number that is not negative.
func decimal(text string) (float64, bool) {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return n, err == nil && n >= 0 && !math.IsInf(n, 0)
}
