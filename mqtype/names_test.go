package mqtype_test

import (
	"encoding"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/mqtype"
)

type enumeration interface {
	~int
	fmt.Stringer
	encoding.TextMarshaler
}

// checkText takes the enumeration's last value and its name.
func checkText[E enumeration](t *testing.T, last E, name string) {
	t.Helper()
	text, err := json.Marshal(last)
	require.NoError(t, err)
	require.JSONEq(t, `"`+name+`"`, string(text))
	for value := E(-1); value <= last+1; value++ {
		text, err := json.Marshal(value)
		require.NoError(t, err)
		read := last + 2
		require.NoError(t, json.Unmarshal(text, &read))
		require.Equal(t, value, read)
	}
	var read E
	typed := strings.NewReplacer("-", "_").Replace(strings.ToUpper(name))
	require.NoError(t, json.Unmarshal([]byte(`" `+typed+`"`), &read))
	require.Equal(t, last, read)
	require.ErrorContains(t, json.Unmarshal([]byte(`"other"`), &read), name)
}

func TestEnumerationsMarshalAsText(t *testing.T) {
	checkText(t, mqtype.FlushAsync, "async")
	checkText(t, mqtype.Transaction, "transaction")
	checkText(t, mqtype.DropOldestWhenFull, "drop-oldest")
	checkText(t, mqtype.WriteOnly, "write-only")
	checkText(t, mqtype.OrderNone, "none")
	checkText(t, mqtype.HoldGroup, "hold")
	checkText(t, mqtype.TxRollback, "rollback")
	checkText(t, mqtype.StateCancelled, "cancelled")
	checkText(t, mqtype.TraceRedriven, "redriven")
}

func Example() {
	var cfg mqtype.ConsumerGroupConfig
	if err := json.Unmarshal([]byte(`{"Order": "queue", "OnExhausted": "hold"}`), &cfg); err != nil {
		fmt.Println(err)
	}
	fmt.Println(cfg.Order == mqtype.OrderByQueue, cfg.OnExhausted)
	// Output: true hold
}
