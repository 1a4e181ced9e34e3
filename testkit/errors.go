package testkit

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// ErrUnknownOutcome is in the error of a write that may or may not have been
// applied; test for it with errors.Is. The write was not applied twice.
var ErrUnknownOutcome = errors.New("the write may or may not have been applied")

func statusOf(err error) metav1.Status {
	var failure apierrors.APIStatus
	if errors.As(err, &failure) {
		return failure.Status()
	}
	return metav1.Status{}
}

// isQuotaConflict is also true of a stale write to a quota itself.
func isQuotaConflict(err error) bool {
	details := statusOf(err).Details
	return apierrors.IsConflict(err) && details != nil && details.Kind == "resourcequotas" && details.Group == ""
}

// failedPrecondition reads the message, as nothing else tells these 409s apart.
// The server words it in one way before it reaches storage, and another after.
func failedPrecondition(err error, field string) bool {
	message := statusOf(err).Message
	return apierrors.IsConflict(err) &&
		(strings.Contains(message, field+" in the precondition") || strings.Contains(message, field+" in precondition"))
}

// isCurable reports whether err is a conflict that another attempt may get past.
func isCurable(err error) bool {
	return apierrors.IsConflict(err) && !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) && !failedPrecondition(err, "UID")
}

// neverArrived reports whether the request was turned away before any work.
func neverArrived(err error) bool { return apierrors.IsTooManyRequests(err) || dialFailed(err) }

func dialFailed(err error) bool {
	var op *net.OpError
	return errors.As(err, &op) && op.Op == "dial"
}

func connectionBroke(err error) bool {
	var op *net.OpError
	var timeout net.Error
	return errors.As(err, &op) || utilnet.IsHTTP2ConnectionLost(err) || utilnet.IsProbableEOF(err) ||
		errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, &timeout) && timeout.Timeout()
}

func isTransient(err error) bool {
	code := statusOf(err).Code
	return neverArrived(err) || connectionBroke(err) || code >= http.StatusInternalServerError && code != http.StatusNotImplemented && !isMistake(err)
}

// isMistake reports whether a 500 is the caller's fault. Storage refuses such a request, and has no code for that.
func isMistake(err error) bool {
	return strings.Contains(statusOf(err).Message, "resourceVersion should not be set on objects to be created")
}

// mayHaveLanded reports whether a write that failed with err could be applied.
func mayHaveLanded(err error) bool {
	var request *url.Error
	switch {
	case err == nil || neverArrived(err):
		return false
	case strings.HasPrefix(statusOf(err).Message, "Internal error occurred: failed calling webhook"):
		return false // Admission comes before storage.
	case errors.As(err, &request):
		return request.Op != "Get" // which would be discovery, before the write
	}
	return isTransient(err) || errors.Is(err, context.Canceled)
}
