package io.authroute.client.disk;

import io.authroute.v1.ReportOutcomeRequest;

/** An outcome, and how far it has got. */
public final class Letter {
  public final ReportOutcomeRequest outcome;
  public volatile boolean isAcknowledged;
  public volatile boolean isSpooled;

  public Letter(ReportOutcomeRequest outcome) {
    this.outcome = outcome;
  }
}
