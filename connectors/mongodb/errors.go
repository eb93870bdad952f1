package mongodb

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/topology"

	"tap/connectors"
)

// The server's error codes that get their own treatment.
const (
	codeUnauthorized         = 13
	codeAuthenticationFailed = 18
	codeIllegalOperation     = 20
	codeLockTimeout          = 24
	codeNamespaceExists      = 48
	codeShardKeyNotFound     = 61
	codeImmutableField       = 66
	codeInvalidOptions       = 72
	codeIndexOptionsConflict = 85
	codeIndexSpecsConflict   = 86
	codeWriteConflict        = 112
	codeQueryPlanKilled      = 175
	codeTransactionTooOld    = 225
	codeSnapshotTooOld       = 239
	codeSnapshotUnavailable  = 246
	codeStaleChunkHistory    = 250
	codeNoSuchTransaction    = 251
	codeMigrationConflict    = 272
	codeTokenNotFound        = 280
	codeHistoryLost          = 286
	codeTransactionTooLong   = 290
	codeShardLocksHeld       = 343
	codeUUIDMismatch         = 361
	codeCacheFull            = 365
	codeTransactionTooLarge  = 388
	codeDuplicateKey         = 11000
	codeInterrupted          = 11601
	codeStaleConfig          = 13388
	codeShardKeyNotInQuery   = 31025
	codeUnknownStage         = 40324
	codeUnknownField         = 40415
)

// transientCodes report a failover, a shutdown, a timeout, a conflict or a lost cursor.
var transientCodes = []int{
	6, 7, codeLockTimeout, 43, 46, 50, 63, 64, 89, 91, codeWriteConflict, 133, 134, 136, 150, codeQueryPlanKilled, 189, 202, 215,
	234, 237, codeSnapshotTooOld, codeSnapshotUnavailable, codeStaleChunkHistory, codeNoSuchTransaction, 262, codeMigrationConflict,
	codeTransactionTooLong, codeShardLocksHeld, codeCacheFull, 462, 9001, 10107, 11600, codeInterrupted, 11602, codeStaleConfig, 13435, 13436,
}

// rowCodes report a document that is malformed, too large, or against an index or a validator.
var rowCodes = []int{
	2, 9, 14, 15, 22, 28, 40, 52, 53, 54, 55, 56, 57, codeShardKeyNotFound, codeImmutableField, 121, 171,
	10334, codeDuplicateKey, 16755, 16756, 17280, 17419, 17420,
}

func hasCode(err error, codes ...int) bool {
	// The errors of a handshake and of a socket are not converted to those of the mongo package.
	if raw, ok := errors.AsType[driver.Error](err); ok && slices.Contains(codes, int(raw.Code)) {
		return true
	}
	if raw, ok := errors.AsType[driver.WriteCommandError](err); ok {
		return raw.WriteConcernError != nil && slices.Contains(codes, int(raw.WriteConcernError.Code)) ||
			slices.ContainsFunc(raw.WriteErrors, func(failure driver.WriteError) bool { return slices.Contains(codes, int(failure.Code)) })
	}
	server, ok := errors.AsType[mongo.ServerError](err)
	return ok && slices.ContainsFunc(codes, server.HasErrorCode)
}

func writeError(raw driver.WriteError) error {
	failure := mongo.WriteError{Code: int(raw.Code), Message: raw.Message, Details: bson.Raw(raw.Details)}
	if raw.Code == codeDuplicateKey {
		return connectors.Conflict(failure)
	}
	return failure
}

// explain adds the remedy to an error of the driver, and marks it if it is transient.
func (c *client) explain(err error) error {
	if selection, ok := errors.AsType[topology.ServerSelectionError](err); ok {
		return unreachable(selection)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errOtherServer):
		return connectors.Transient(errOtherServer)
	case hasCode(err, codeAuthenticationFailed):
		return connectors.WithRemedy(errors.New("MongoDB refused the username or password"),
			"check both. A user that another database defines needs authSource in the uri, as in ?authSource=admin")
	case hasCode(err, codeUnauthorized):
		// The rest of the message repeats the command, with its rows.
		cause, _, _ := strings.Cut(err.Error(), " {")
		return connectors.WithRemedy(errors.New(cause),
			"connect as a user with the role read on %s for a source, or readWrite for a target", c.db.Name())
	case hasCode(err, codeHistoryLost):
		return connectors.WithRemedy(errHistoryLost, "reset the flow to load it again, and give the server a larger oplog")
	case hasCode(err, transientCodes...), mongo.IsNetworkError(err), mongo.IsTimeout(err), isConnectionError(err):
		return connectors.Transient(err)
	default:
		return err
	}
}

var errHistoryLost = errors.New("the oplog no longer reaches back to the flow's position, so changes are missing")

func isConnectionError(err error) bool {
	var pool driver.RetryablePoolError
	return errors.As(err, &pool) && pool.Retryable() || errors.As(err, new(topology.ConnectionError))
}

// unreachable says why no server was usable, in place of the driver's dump of its topology.
func unreachable(selection topology.ServerSelectionError) error {
	var reasons []string
	for _, server := range selection.Desc.Servers {
		if invalid, ok := errors.AsType[*tls.CertificateVerificationError](server.LastError); ok {
			return connectors.WithRemedy(fmt.Errorf("%s: %w", server.Addr, invalid),
				"set the option \"tls_ca\" to the authority that signed the certificate, and use a host name that it covers")
		}
		reason := "no answer as a primary"
		if server.LastError != nil {
			reason = server.LastError.Error()
		}
		reasons = append(reasons, fmt.Sprintf("%s: %s", server.Addr, reason))
	}
	if len(reasons) == 0 {
		reasons = []string{"no server belongs to the replica set that the uri names"}
	}
	return connectors.Transient(connectors.WithRemedy(fmt.Errorf("cannot reach MongoDB: %s", strings.Join(reasons, "; ")),
		"check the uri's host, port and tls, and that the server is running. Behind a tunnel or in a container, add directConnection=true"))
}

func uriError(err error) error {
	if errors.As(err, new(*net.DNSError)) {
		return connectors.Transient(connectors.WithRemedy(err, "check the host name in the uri"))
	}
	return connectors.WithRemedy(err, "write mongodb://USER:PASSWORD@HOST:27017/DATABASE, with any of : / ? # [ ] @ %% in the password percent-encoded")
}
