"""Conversations that are fed by an inbox and answer in actions, for either engine."""
