"""The live procedure: landmarks, trace, verification, acceptance, navigation and optical biopsies."""
