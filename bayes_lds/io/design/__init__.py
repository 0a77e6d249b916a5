"""From the arrays' labels to their times, subjects and conditions."""
