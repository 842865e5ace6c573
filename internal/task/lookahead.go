package task

import (
	"context"

	"github.com/oxbowstream/oxbow/internal/state"
	"github.com/oxbowstream/oxbow/internal/stream"
)

// Lookahead shows a Handler the rest of its batch, so that one which runs in another process can fetch the effects of
// many records in one round trip. It may be used only during a call of the Handler, on its goroutine.
type Lookahead struct {
	// Records starts with the one being handled.
	Records []stream.Record

	// Tenure ends with the task. A call's own context may end sooner.
	Tenure context.Context

	tx    *state.Tx
	cache *state.Cache
	keyed func(*stream.Record) bool
}

type lookaheadKey struct{}

// LookaheadOf returns the Lookahead in a Handler's context, or nil. It is the same one for as long as the task lasts.
// There is none if calls run concurrently.
func LookaheadOf(ctx context.Context) *Lookahead {
	l, _ := ctx.Value(lookaheadKey{}).(*Lookahead)
	return l
}

// Get returns a state's encoded value for a record's key, or nil. For the record being handled that includes what the
// call has written so far. For a later one it is the value from before the call.
func (l *Lookahead) Get(record *stream.Record, name string) ([]byte, error) {
	if record.Position == l.Records[0].Position {
		return l.tx.Get(name)
	}
	var tx state.Tx
	tx.Begin(l.cache, record.Key, l.keyed(record))
	return tx.Get(name)
}

// Excuse says that if this call fails, its record is not to blame, and must not become a dead letter.
func (l *Lookahead) Excuse() { l.tx.Excuse() }
