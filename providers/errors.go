package providers

import (
	"errors"
	"net/http"
	"strconv"
	"time"
)

// The kinds of failure that shared code tells apart, with [errors.Is].
var (
	ErrNotFound        = errors.New("not found")
	ErrForeign         = errors.New("belongs to another provider or scope")
	ErrMalformedID     = errors.New("malformed provider ID")
	ErrThrottled       = errors.New("throttled")
	ErrUnavailable     = errors.New("temporarily unavailable")
	ErrUnauthenticated = errors.New("credentials refused")
	ErrDenied          = errors.New("permission denied")
	ErrConflict        = errors.New("changed or locked by someone else")
	ErrQuota           = errors.New("over quota")
	// ErrUnsuitable means that an instance cannot join a pool as it is now.
	ErrUnsuitable = errors.New("cannot join the pool")
)

// Error is a failed API call.
type Error struct {
	// Operation is filled in by [Do].
	Operation Operation
	// Kind is one of this package's Err values, or nil if none fits.
	Kind error
	// RetryAfter is how long the cloud asked us to wait, or zero.
	RetryAfter time.Duration
	// Err is the SDK's error. It must hold no secret.
	Err error
}

func (e *Error) Error() string {
	text := ""
	if e.Operation.Name != "" {
		text = e.Operation.Name + ": "
	}
	if e.Kind != nil {
		text += e.Kind.Error() + ": "
	}
	return text + e.Err.Error()
}

// Is reports whether target is the error's kind.
func (e *Error) Is(target error) bool { return e.Kind != nil && errors.Is(e.Kind, target) }

func (e *Error) Unwrap() error { return e.Err }

// HTTPError classifies err by its reply's status and Retry-After header. A 404
// gets no kind: only the provider can tell the cloud's own from a proxy's.
func HTTPError(status int, header http.Header, err error) *Error {
	failure := &Error{Err: err, RetryAfter: retryAfter(header.Get("Retry-After"))}
	switch {
	case status == http.StatusUnauthorized:
		failure.Kind = ErrUnauthenticated
	case status == http.StatusForbidden:
		failure.Kind = ErrDenied
	case status == http.StatusConflict, status == http.StatusPreconditionFailed:
		failure.Kind = ErrConflict
	case status == http.StatusTooManyRequests:
		failure.Kind = ErrThrottled
	case status == http.StatusRequestTimeout, status >= http.StatusInternalServerError:
		failure.Kind = ErrUnavailable
	}
	return failure
}

func retryAfter(value string) time.Duration {
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}
