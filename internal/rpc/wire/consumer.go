package wire

import (
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/errs"
)

// reasonBytes is more than the broker keeps of a reason.
const reasonBytes = 2048

func receiptText(r backend.Receipt) string {
	var buf [backend.ReceiptLength]byte
	return string(r.AppendTo(buf[:0]))
}

func leaseOf(l backend.Lease) *Lease {
	return &Lease{
		Record: RecordOf(l.Record), Attempt: int64(l.Attempt), LastAttempt: l.LastAttempt, Receipt: receiptText(l.Receipt),
		Ordered: l.Ordered, Follows: l.Follows,
	}
}

func (l *Lease) plain() backend.Lease {
	receipt, _ := backend.ParseReceipt(l.GetReceipt())
	return backend.Lease{
		Record: l.GetRecord().Plain(), Attempt: int(l.GetAttempt()), LastAttempt: l.GetLastAttempt(), Receipt: receipt,
		Ordered: l.GetOrdered(), Follows: l.GetFollows(),
	}
}

// OutcomeOf converts to the wire.
func OutcomeOf(o backend.Outcome) *Outcome {
	return &Outcome{
		Receipt: receiptText(o.Receipt), Verdict: Outcome_Verdict(o.Verdict), Delay: DurationOf(o.Delay),
		Reason: o.Reason[:min(len(o.Reason), reasonBytes)], Sends: Each(o.Sends, MessageOf), Result: []byte(o.Result),
	}
}

// OutcomesOf converts to the wire, and packs the plain acks.
func OutcomesOf(plain []backend.Outcome) (outcomes []*Outcome) {
	for i := range plain {
		if plain[i].IsPlainAck() {
			outcomes = AppendAck(outcomes, plain[i].Receipt)
		} else {
			outcomes = append(outcomes, OutcomeOf(plain[i]))
		}
	}
	return outcomes
}

// AppendOutcomes converts from the wire, and refuses what is malformed.
func AppendOutcomes(plain []backend.Outcome, outcomes []*Outcome) (_ []backend.Outcome, err error) {
	plain = slices.Grow(plain, len(outcomes)+CountPackedAcks(outcomes))
	for i, o := range outcomes {
		if acks := o.GetPackedAcks(); len(acks) > 0 {
			plain, err = unpackAcks(plain, acks)
			if err != nil {
				return nil, err
			}
			continue
		}
		receipt, ok := backend.ParseReceipt(o.GetReceipt())
		if !ok {
			return nil, errs.Invalid("%.64q is not a receipt", o.GetReceipt())
		}
		if o.GetVerdict() < Outcome_ACK || o.GetVerdict() > Outcome_EXTEND {
			return nil, errs.Invalid("outcome %d needs a verdict, such as ACK or RETRY", i)
		}
		plain = append(plain, backend.Outcome{
			Receipt: receipt, Sends: Each(o.GetSends(), (*Message).Plain),
			Outcome: delivery.Outcome{Verdict: delivery.Verdict(o.GetVerdict()), Delay: o.GetDelay().AsDuration(), Reason: o.GetReason(), Result: string(o.GetResult())},
		})
	}
	return plain, nil
}

// ClaimOf converts to the wire.
func ClaimOf(c backend.Claim) *Claim {
	return &Claim{Receipt: receiptText(c.Receipt), Id: c.ID.String()}
}

// Plain converts from the wire. A claim that is malformed matches no message.
func (c *Claim) Plain() backend.Claim {
	receipt, _ := backend.ParseReceipt(c.GetReceipt())
	return backend.Claim{Receipt: receipt, ID: idOf(c.GetId())}
}
