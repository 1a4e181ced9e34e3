package testkit

import (
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Option changes how a call reads and retries.
type Option func(*options)

type options struct {
	backoff    wait.Backoff
	reader     client.Reader
	transient  time.Duration
	idempotent bool
	delete     []client.DeleteOption
}

// In each round of a contest one writer wins, so this many attempts see that many
// concurrent writers through. They take about 13 s, for a cache to catch up.
var defaultBackoff = wait.Backoff{Steps: 30, Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 0.5, Cap: 500 * time.Millisecond}

// WithBackoff sets the pauses between attempts, and with Steps the number of
// attempts that conflicts may use up. Reaching Cap doesn't end them. The default
// is 30 attempts, 10 ms to 500 ms apart, with jitter.
func WithBackoff(backoff wait.Backoff) Option { return func(o *options) { o.backoff = backoff } }

// WithReader reads through r, such as a manager's GetAPIReader(). A cached client
// works without it, but has to wait for its cache. Retry does no reading of its own.
func WithReader(r client.Reader) Option { return func(o *options) { o.reader = r } }

// RetryTransient also retries 429, 5xx, and refused or reset connections, until
// that long after the call began. TESTKIT_TIMEOUT_SCALE stretches the limit, so don't
// pass it through Timeout.
//
// To recognise its own write after a lost response, the call writes under a field
// manager of its own, named "testkit-" and a unique suffix.
func RetryTransient(limit time.Duration) Option { return func(o *options) { o.transient = limit } }

// Idempotent declares that doing the work twice is as good as doing it once, as
// when mutate only sets fields. With RetryTransient, a write whose outcome is
// unknown is then simply done again, under the usual field manager.
func Idempotent() Option { return func(o *options) { o.idempotent = true } }

// DeleteOption is an Option, or the result of WithDeleteOptions.
type DeleteOption interface{ applyToDelete(*options) }

func (f Option) applyToDelete(o *options) { f(o) }

// WithDeleteOptions passes options, such as a propagation policy, to the client's Delete.
func WithDeleteOptions(opts ...client.DeleteOption) DeleteOption {
	return Option(func(o *options) { o.delete = append(o.delete, opts...) })
}

func asOptions(opts []DeleteOption) []Option {
	converted := make([]Option, len(opts))
	for i, opt := range opts {
		converted[i] = opt.applyToDelete
	}
	return converted
}
